#include "exporter/rules/cost_ranges.h"

#include <math.h>

#include "exporter/base/clock.h"

#define SLOW_START_S 60

double sampling_error_s(const struct sum *sum, double seconds)
{
    double observed_s = seconds_of(sum->observed_ns);
    double tick_s = observed_s / fmax((double)sum->totals[TOTAL_WALL_TICKS], 1);

    return observed_s > 0 ? 2 * sqrt(tick_s * seconds * fmax(1 - seconds / observed_s, 0)) + tick_s
                          : 0;
}

void cost_ranges_set(struct sum *sum)
{
    for (int cause = 0; sum_has_wall(sum) && cause < CAUSE_COUNT; cause++) {
        uint64_t *ns = &sum->totals[TOTAL_COST_OF(cause)];
        bool *measured = &sum->measured[TOTAL_COST_OF(cause)];
        double seconds = seconds_of(ns[ESTIMATE_LIKELY]);
        double error_s = seconds > 0 ? sampling_error_s(sum, seconds) : 0;

        ns[ESTIMATE_LEAST] = ns_of(seconds - error_s);
        ns[ESTIMATE_MOST] =
            ns_of(fmin(seconds + error_s, fmax(seconds_of(sum->observed_ns), seconds)));
        /* A span has no room for the range of a trifle. */
        for (int i = ESTIMATE_LEAST; i <= ESTIMATE_MOST; i++)
            measured[i] = ns[i] > 0 && ns[ESTIMATE_LIKELY] >= sum->observed_ns / 100;
    }
}

bool cost_stands_out(enum cause cause, double seconds, double observed_s)
{
    switch (cause) {
    case CAUSE_START:
        return seconds >= SLOW_START_S;
    case CAUSE_KERNEL:
    case CAUSE_RECOMPILING:
    case CAUSE_EVAL:
    case CAUSE_CHECKPOINT:
        return seconds >= HEAVY_SHARE * observed_s;
    default:
        return true;
    }
}
