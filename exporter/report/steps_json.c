#include "exporter/report/steps_json.h"

#include <math.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/json_text.h"

/* A slowdown is this much, with at least so many steps, and this share of them, on either side. */
#define SLOWER 1.2
#define LEAST_SHARE_OF_STEPS 0.02
enum { LEAST_STEPS = 8 };

struct pace {
    uint64_t start_ns;
    double steps, steps_s, class_s[WALL_CLASSES];
};

struct paces {
    struct pace *items; /* one for each stretch that has steps, in order */
    size_t count;
    struct pace columns[TIMELINE_COLUMNS];
    struct arena arena;
};

/* With `scale` -1, it takes away. */
static void add_pace(struct pace *into, const struct pace *pace, double scale)
{
    into->steps += scale * pace->steps;
    into->steps_s += scale * pace->steps_s;
    for (int i = 0; i < WALL_CLASSES; i++)
        into->class_s[i] += scale * pace->class_s[i];
}

static double mean_s(const struct pace *pace)
{
    return pace->steps_s / pace->steps;
}

static void add_stretch(struct paces *paces, const struct timeline *timeline,
                        const struct timed_costs *stretch, const struct loop_name *loop)
{
    struct loop_mark mark = timed_costs_of_loop(stretch, loop);
    double column_s = timeline->slot_s * SLOTS_PER_COLUMN;
    double from = (double)(int64_t)(stretch->start_ns - timeline->start_ns) / 1e9 / column_s;
    double to = from + seconds_of(stretch->end_ns - stretch->start_ns) / column_s;
    struct pace *pace = mark.timed > 0 && stretch->observed_s > 0
                            ? ARENA_APPEND(&paces->arena, paces->items, paces->count)
                            : NULL;

    if (!pace)
        return;
    *pace = (struct pace){stretch->start_ns, mark.timed, .steps_s = mark.timed_s};
    for (int i = 0; i < WALL_CLASSES; i++)
        pace->class_s[i] = stretch->class_s[i] * mark.timed_s / stretch->observed_s;
    for (int i = (int)fmin(fmax(from, 0), TIMELINE_COLUMNS);
         i < TIMELINE_COLUMNS && i < to && from < to; i++)
        add_pace(&paces->columns[i], pace, (fmin(to, i + 1) - fmax(from, i)) / (to - from));
}

static json_t *to_the_microsecond(double seconds)
{
    return json_real(round(seconds * 1e6) / 1e6);
}

static json_t *over_time_json(const struct paces *paces)
{
    json_t *means = json_array();

    for (const struct pace *pace = paces->columns; pace < paces->columns + TIMELINE_COLUMNS; pace++)
        json_array_append_new(means,
                              pace->steps > 0 ? to_the_microsecond(mean_s(pace)) : json_null());
    return means;
}

static json_t *describe_slowdown(const struct pace *before, const struct pace *after)
{
    double most_s = 0;
    int grown = 0;

    for (int i = 0; i < WALL_CLASSES; i++) {
        double more_s = after->class_s[i] / after->steps - before->class_s[i] / before->steps;
        grown = more_s > most_s ? i : grown;
        most_s = fmax(most_s, more_s);
    }
    return json_pack("{ss so so ss so}", "at", format_timestamp(after->start_ns).text, "before_s",
                     to_the_microsecond(mean_s(before)), "after_s",
                     to_the_microsecond(mean_s(after)), "class", wall_class_names[grown],
                     "class_grew_s", to_the_microsecond(most_s));
}

/* The one moment that best parts the run's steps into quick ones and slow ones. */
static json_t *slowdown_json(const struct paces *paces)
{
    struct pace before = {0}, after = {0}, best[2] = {0};
    double best_score = 0;

    for (size_t i = 0; i < paces->count; i++)
        add_pace(&after, &paces->items[i], 1);
    double least = fmax(LEAST_STEPS, LEAST_SHARE_OF_STEPS * after.steps);
    for (size_t i = 1; i < paces->count; i++) {
        add_pace(&before, &paces->items[i - 1], 1);
        add_pace(&after, &paces->items[i - 1], -1);
        after.start_ns = paces->items[i].start_ns;
        if (before.steps < least || after.steps < least ||
            mean_s(&after) < SLOWER * mean_s(&before))
            continue;
        double score = before.steps * after.steps * pow(mean_s(&after) - mean_s(&before), 2);
        if (score > best_score) {
            best_score = score;
            best[0] = before;
            best[1] = after;
        }
    }
    return best_score > 0 ? describe_slowdown(&best[0], &best[1]) : json_null();
}

static json_t *method_json(const struct python_loop *loop)
{
    const char *cursor = loop->frame;
    struct frame frame;

    if (!stack_next(&cursor, &frame))
        return json_string("turns of a Python loop");
    return json_text("turns of the loop in %s",
                     frame_text(frame.function, frame.file, frame.line).text);
}

json_t *steps_json(const struct timeline *timeline, const struct sum *sum,
                   const struct replica *const *replicas, size_t count)
{
    const struct python_loop *loop = python_loops_choose(&sum->loops, sum->observed_ns);
    struct paces paces = {0};

    if (!loop)
        return json_null();
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < replicas[i]->stretch_count; at++)
            add_stretch(&paces, timeline, &replicas[i]->stretches[at], &loop->name);
    uint64_t count_of_steps = python_loop_turns(loop);
    double median_s = python_loop_quantile_s(loop, 0.5);
    double first_s = (double)(int64_t)(loop->first_end_ns - sum->start_ns) / 1e9 - median_s;
    json_t *json =
        json_pack("{sI so so so sf so so so}", "count", (json_int_t)count_of_steps, "median_s",
                  to_the_microsecond(median_s), "p99_s",
                  to_the_microsecond(python_loop_quantile_s(loop, 0.99)), "mean_s",
                  to_the_microsecond(python_loop_mean_s(loop)), "first_at_s",
                  round(1000 * fmax(first_s, 0)) / 1000, "method", method_json(loop), "over_time_s",
                  over_time_json(&paces), "slowdown", slowdown_json(&paces));

    arena_done(&paces.arena);
    return json;
}
