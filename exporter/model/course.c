#include "exporter/model/course.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"

/* The sum of squared differences in shares below which two parts differ only by sampling. */
#define ALIKE 0.002
#define FAR_APART 0.01

static void mark_loops(struct timed_costs *stretch, const struct span *span)
{
    struct python_loops loops = {0};

    python_loops_add_text(&loops, attrs_string(&span->attrs, "runprobe.python.loops"));
    for (size_t i = 0; i < MIN(loops.count, MARKED_LOOPS); i++)
        stretch->loops[i] = (struct loop_mark){loops.items[i].name, (float)loops.items[i].timed,
                                               (float)seconds_of(loops.items[i].timed_ns)};
    python_loops_done(&loops);
}

struct timed_costs sum_add_timed(struct sum *sum, const struct span *span)
{
    struct timed_costs added = {span->start_ns, span->end_ns, .span_start_ns = span->start_ns,
                                .span_end_ns = span->end_ns};
    uint64_t before[SUMMED_COUNT], observed_ns = sum->observed_ns;

    memcpy(before, sum->totals, sizeof(before));
    sum_add_span(sum, span);
#define ADDED_S(total) ((float)seconds_of(sum->totals[total] - before[total]))
    added.observed_s = (float)seconds_of(sum->observed_ns - observed_ns);
    added.cpu_s = ADDED_S(TOTAL_CPU_TIME);
    for (int i = 0; i < CAUSE_COUNT; i++)
        added.cost_s[i] = ADDED_S(TOTAL_COST_OF(i));
    for (int i = 0; i < WALL_CLASSES; i++)
        added.class_s[i] = ADDED_S(TOTAL_WALL + i);
#define ADD_ASIDE(id, name, total) added.aside_s[ASIDE_##id] = ADDED_S(total);
    ASIDE_ROWS(ADD_ASIDE)
    added.waiting_s = added.class_s[WALL_REPLICA] + added.class_s[WALL_GPU];
    mark_loops(&added, span);
    return added;
}

static void join_mark(struct loop_mark *marks, const struct loop_mark *mark)
{
    struct loop_mark *least = marks;

    for (struct loop_mark *each = marks; each < marks + MARKED_LOOPS; each++) {
        if (each->timed > 0 && loop_names_match(&each->name, &mark->name)) {
            each->name.least = MIN(each->name.least, mark->name.least);
            each->name.most = MAX(each->name.most, mark->name.most);
            each->timed += mark->timed;
            each->timed_s += mark->timed_s;
            return;
        }
        least = each->timed_s < least->timed_s ? each : least;
    }
    *least = mark->timed_s > least->timed_s ? *mark : *least;
}

void timed_costs_join(struct timed_costs *into, const struct timed_costs *next)
{
    into->end_ns = MAX(into->end_ns, next->end_ns);
    into->span_end_ns = MAX(into->span_end_ns, next->span_end_ns);
    into->is_blurred |= next->is_blurred;
    into->observed_s += next->observed_s;
    into->cpu_s += next->cpu_s;
    into->waiting_s += next->waiting_s;
    for (int i = 0; i < CAUSE_COUNT; i++)
        into->cost_s[i] += next->cost_s[i];
    for (int i = 0; i < WALL_CLASSES; i++)
        into->class_s[i] += next->class_s[i];
    for (int i = 0; i < ASIDES; i++)
        into->aside_s[i] += next->aside_s[i];
    for (int i = 0; i < MARKED_LOOPS; i++)
        join_mark(into->loops, &next->loops[i]);
}

struct loop_mark timed_costs_of_loop(const struct timed_costs *stretch,
                                     const struct loop_name *name)
{
    struct loop_mark all = {*name, 0, 0};

    for (const struct loop_mark *mark = stretch->loops; mark < stretch->loops + MARKED_LOOPS;
         mark++) {
        all.timed += loop_names_match(&mark->name, name) ? mark->timed : 0;
        all.timed_s += loop_names_match(&mark->name, name) ? mark->timed_s : 0;
    }
    return all;
}

static double squared_gap(double a, double of_a, double b, double of_b)
{
    return pow(a / fmax(of_a, 1e-9) - b / fmax(of_b, 1e-9), 2);
}

static double difference_in_losses(const struct timed_costs *a, const struct timed_costs *b)
{
    double sum = squared_gap(a->waiting_s, a->observed_s, b->waiting_s, b->observed_s);

    for (int i = 0; i < CAUSE_COUNT; i++)
        sum += squared_gap(a->cost_s[i], a->observed_s, b->cost_s[i], b->observed_s);
    return sum;
}

static double difference(const struct timed_costs *a, const struct timed_costs *b)
{
    const struct loop_mark *mine = a->loops, theirs = timed_costs_of_loop(b, &mine->name);
    double sum = difference_in_losses(a, b);

    for (int i = 0; i < WALL_CLASSES; i++)
        sum += squared_gap(a->class_s[i], a->observed_s, b->class_s[i], b->observed_s);
    for (int i = 0; i < ASIDES; i++) /* some are of several GPUs, and so exceed the time */
        sum += squared_gap(a->aside_s[i], fmaxf(a->observed_s, a->aside_s[i]), b->aside_s[i],
                           fmaxf(b->observed_s, b->aside_s[i]));
    if (mine->timed_s > 0 && theirs.timed_s > 0)
        sum += pow(logf(mine->timed_s / mine->timed / (theirs.timed_s / theirs.timed)), 2);
    return sum;
}

/* By Ward's rule, among the neighbours that differ by less than `limit`. False if none do. */
static bool join_most_alike(struct course *course, double limit)
{
    struct timed_costs *parts = course->parts;
    double least = INFINITY;
    size_t at = 0;

    for (size_t i = 1; i < course->count; i++) {
        double a = parts[i - 1].observed_s, b = parts[i].observed_s;
        double apart = difference(&parts[i - 1], &parts[i]),
               cost = apart * a * b / fmax(a + b, 1e-9);

        if (!(apart >= limit) && !(cost >= least)) {
            least = cost;
            at = i;
        }
    }
    if (!at)
        return false;
    parts[at].is_blurred |= difference_in_losses(&parts[at - 1], &parts[at]) > FAR_APART;
    timed_costs_join(&parts[at - 1], &parts[at]);
    memmove(&parts[at], &parts[at + 1], (--course->count - at) * sizeof(*parts));
    return true;
}

void course_add(struct course *course, const struct timed_costs *latest)
{
    course->parts[MIN(course->count, COURSE_PARTS)] = *latest;
    course->count = MIN(course->count, COURSE_PARTS) + 1;
    if (course->count > COURSE_PARTS)
        join_most_alike(course, INFINITY);
}

const char *course_text(struct arena *arena, const struct course *course,
                        const struct python_loop *steps)
{
    struct course fewer = *course;

    while (join_most_alike(&fewer, ALIKE))
        continue;
    while (fewer.count > 1) {
        AUTO(free) char *text = course_dump(&fewer, steps);

        if (text && strlen(text) <= MAX_JSON_SIZE)
            return arena_text(arena, text);
        if (!join_most_alike(&fewer, INFINITY))
            break;
    }
    return "";
}
