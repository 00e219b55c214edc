#include "exporter/model/steps.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"
#include "exporter/base/text.h"

#define LEAST_TURN_S 0.008
enum { BUCKETS_PER_DOUBLING = 16 };

bool loop_names_match(const struct loop_name *a, const struct loop_name *b)
{
    return a->code == b->code && a->order == b->order && a->least <= b->most && b->least <= a->most;
}

static uint64_t count_of(const json_t *number, double most)
{
    return (uint64_t)fmin(fmax(json_number_value(number), 0), most);
}

json_t *loop_name_to_json(const struct loop_name *name)
{
    return json_pack("[Iiii]", (json_int_t)name->code, name->order, name->least, name->most);
}

struct loop_name loop_name_of_json(const json_t *json)
{
    return (struct loop_name){count_of(json_array_get(json, 0), UINT32_MAX),
                              count_of(json_array_get(json, 1), UINT16_MAX),
                              count_of(json_array_get(json, 2), UINT16_MAX),
                              count_of(json_array_get(json, 3), UINT16_MAX)};
}

void python_loop_add_time(struct python_loop *loop, uint64_t ns)
{
    double bucket = BUCKETS_PER_DOUBLING * log2(seconds_of(ns) / LEAST_TURN_S);

    loop->buckets[(int)fmin(fmax(bucket, 0), TURN_BUCKETS - 1)]++;
    loop->timed++;
    loop->timed_ns += ns;
}

double python_loop_quantile_s(const struct python_loop *loop, double share)
{
    double wanted = share * (double)loop->timed;

    for (int i = 0; i < TURN_BUCKETS; wanted -= loop->buckets[i++])
        if (loop->buckets[i] && wanted <= loop->buckets[i])
            return LEAST_TURN_S * exp2((i + wanted / loop->buckets[i]) / BUCKETS_PER_DOUBLING);
    return 0;
}

static void merge_loop(struct python_loop *into, const struct python_loop *from)
{
    if (from->frame[0] && (!into->frame[0] || from->name.least < into->name.least))
        memcpy(into->frame, from->frame, sizeof(into->frame));
    into->name.least = MIN(into->name.least, from->name.least);
    into->name.most = MAX(into->name.most, from->name.most);
    into->latest = from->latest;
    into->training = MAX(into->training, from->training);
    into->turns += from->turns;
    into->quick_turns += from->quick_turns;
    into->timed += from->timed;
    into->timed_ns += from->timed_ns;
    into->first_end_ns = MIN(into->first_end_ns, from->first_end_ns);
    for (int i = 0; i < TURN_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}

/* Each function that a step calls once has as much time as the loop itself. */
static uint64_t worth(const struct python_loop *loop)
{
    return loop->timed_ns / (loop->name.order + 4);
}

void python_loops_add(struct python_loops *loops, const struct python_loop *loop)
{
    struct python_loop *same = NULL, *least = loops->items;

    /* It may show two that seemed apart to be one. */
    for (size_t i = 0; i < loops->count; i++) {
        struct python_loop *each = &loops->items[i];

        if (!loop_names_match(&each->name, &loop->name)) {
            least = worth(each) < worth(least) ? each : least;
        } else if (!same) {
            merge_loop(same = each, loop);
        } else {
            merge_loop(same, each);
            loops->items[i--] = loops->items[--loops->count];
        }
    }
    if (same)
        return;
    if (least && loops->count == MAX_PYTHON_LOOPS) {
        *least = *loop;
        return;
    }
    struct python_loop *grown = reallocarray(loops->items, loops->count + 1, sizeof(*grown));
    if (grown)
        (loops->items = grown)[loops->count++] = *loop;
}

/* A turn widens its loop only once the next has shown that it did not leave it. */
void python_loops_add_turn(struct python_loops *loops, const struct python_loop *turn)
{
    struct python_loop narrow = *turn;

    narrow.name.least = narrow.name.most = turn->timed ? turn->name.least : turn->name.most;
    for (struct python_loop *each = loops->items; each && each < loops->items + loops->count;
         each++) {
        if (loop_names_match(&each->name, &turn->name)) {
            narrow.name.least = MIN(each->name.least, each->latest.least);
            narrow.name.most = MAX(each->name.most, each->latest.most);
        } else if (each->name.code == turn->name.code && each->name.order == turn->name.order) {
            each->latest = each->name;
        }
    }
    narrow.latest = turn->timed ? turn->name : narrow.name;
    python_loops_add(loops, &narrow);
}

void python_loops_merge(struct python_loops *into, const struct python_loops *from)
{
    for (size_t i = 0; i < from->count; i++)
        python_loops_add(into, &from->items[i]);
}

void python_loops_done(struct python_loops *loops)
{
    free(loops->items);
    *loops = (struct python_loops){0};
}

static json_t *loop_json(const struct python_loop *loop)
{
    json_t *buckets = json_array();
    int first = 0, end = TURN_BUCKETS;

    while (first < end && !loop->buckets[first])
        first++;
    while (end > first && !loop->buckets[end - 1])
        end--;
    json_array_append_new(buckets, json_integer(first));
    while (first < end)
        json_array_append_new(buckets, json_integer(loop->buckets[first++]));
    return json_pack("{so ss* si sb sI sI sf sf so}", "name", loop_name_to_json(&loop->name),
                     "frame", loop->frame[0] ? loop->frame : NULL, "trains", loop->training,
                     "exact", loop->is_exact, "turns", (json_int_t)loop->turns, "quick",
                     (json_int_t)loop->quick_turns, "timed_s",
                     round(seconds_of(loop->timed_ns) * 1e4) / 1e4, "first_end",
                     round(seconds_of(loop->first_end_ns) * 1e3) / 1e3, "buckets", buckets);
}

static int worthier_first(const void *left, const void *right)
{
    const struct python_loop *a = left, *b = right;

    return COMPARE(worth(b), worth(a)) ?: COMPARE(a->name.order, b->name.order);
}

const char *python_loops_text(struct arena *arena, struct python_loops *loops, size_t max_size)
{
    const size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(15);
    json_auto_t *list = json_array();
    size_t size = 1;

    if (loops->count > 1)
        qsort(loops->items, loops->count, sizeof(*loops->items), worthier_first);
    for (size_t i = 0; i < loops->count; i++) {
        json_auto_t *loop = loop_json(&loops->items[i]);
        size_t more = json_dumpb(loop, NULL, 0, flags) + 1;

        if (size + more <= max_size && json_array_append(list, loop) == 0)
            size += more;
    }
    AUTO(free) char *text = json_array_size(list) ? json_dumps(list, flags) : NULL;
    return arena_text(arena, text ?: "");
}

void python_loops_add_text(struct python_loops *loops, const char *text)
{
    json_auto_t *list = json_loads(text, 0, NULL);

    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *json = json_array_get(list, i);
        const json_t *buckets = json_at(json, "buckets");
        size_t first = count_of(json_array_get(buckets, 0), TURN_BUCKETS);
        struct python_loop loop = {
            loop_name_of_json(json_at(json, "name")),
            .training = count_of(json_at(json, "trains"), TRAINS_OPTIMIZER),
            .is_exact = json_is_true(json_at(json, "exact")),
            .turns = count_of(json_at(json, "turns"), UINT32_MAX),
            .quick_turns = count_of(json_at(json, "quick"), UINT32_MAX),
            .timed_ns = ns_of(json_number_at(json, "timed_s")),
            .first_end_ns = ns_of(json_number_at(json, "first_end")),
        };

        TEXT_COPY(loop.frame, json_text_at(json, "frame"));
        for (size_t at = 1; at < json_array_size(buckets) && first + at <= TURN_BUCKETS; at++)
            loop.timed += loop.buckets[first + at - 1] =
                count_of(json_array_get(buckets, at), UINT32_MAX);
        python_loops_add(loops, &loop);
    }
}

const char *python_loops_withhold(struct arena *arena, const char *text)
{
    __attribute__((cleanup(python_loops_done))) struct python_loops loops = {0};

    python_loops_add_text(&loops, text);
    for (size_t i = 0; i < loops.count; i++)
        loops.items[i].frame[0] = '\0';
    return python_loops_text(arena, &loops, SIZE_MAX);
}
