/* Loops nest: epochs, steps, and within a step its samples, layers and polls. See docs/steps.md. */
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/model/steps.h"

#define LEAST_PLAIN_STEP_S 0.04
enum { LEAST_TIMED = 4 };

static bool is_quick(const struct python_loop *loop)
{
    return loop->quick_turns > loop->turns / 10;
}

static double time_share(const struct python_loop *loop, uint64_t of_ns)
{
    return (double)loop->timed_ns / (double)MAX(of_ns, 1);
}

static bool is_the_step_within(const struct python_loop *outer, const struct python_loop *inner)
{
    double turns = (double)python_loop_turns(inner) / (double)outer->turns;
    double share = time_share(inner, outer->timed_ns);

    if (inner->training)
        return share >= (is_quick(inner) ? 0.7 : 0.5) && turns >= (outer->is_exact ? 3 : 1.1);
    return share >= 0.7 && turns >= 5 && !is_quick(inner) &&
           python_loop_quantile_s(inner, 0.5) >= LEAST_PLAIN_STEP_S;
}

static int outer_first(const void *left, const void *right)
{
    const struct python_loop *const *a = left, *const *b = right;

    return COMPARE((*a)->name.order, (*b)->name.order) ?: COMPARE((*b)->timed_ns, (*a)->timed_ns);
}

const struct python_loop *python_loops_choose(const struct python_loops *loops,
                                              uint64_t observed_ns)
{
    const struct python_loop *candidates[MAX_PYTHON_LOOPS], *chosen = NULL;
    uint64_t most_ns = 0;
    uint8_t training = TRAINS_NOT;
    size_t count = 0;

    for (const struct python_loop *loop = loops->items; loop && loop < loops->items + loops->count;
         loop++) {
        if (loop->timed < LEAST_TIMED || loop->training < training ||
            time_share(loop, observed_ns) < (loop->training ? 0.05 : 0.2))
            continue;
        if (TAKE_OR(training, loop->training) < loop->training)
            count = most_ns = 0;
        candidates[count++] = loop;
        most_ns = MAX(most_ns, loop->timed_ns);
    }
    qsort(candidates, count, sizeof(void *), outer_first);
    for (size_t i = 0; i < count; i++)
        if (chosen ? candidates[i]->name.order > chosen->name.order &&
                         is_the_step_within(chosen, candidates[i])
                   : time_share(candidates[i], most_ns) >= 0.6)
            chosen = candidates[i];
    return chosen && !is_quick(chosen) ? chosen : NULL;
}
