/* The wall time that each cause took from a job's main loop in one window. See docs/diagnosis.md.
 */
#pragma once

#include "exporter/model/window.h"

struct costs {
    uint64_t ns[CAUSE_COUNT][ESTIMATES];
};

/* The likely costs add up to no more than `window_ns`. */
void costs_estimate(const struct cost_evidence *evidence, uint64_t window_ns,
                    struct costs *ret_costs);
/* Adds to a window's sum what its evidence implies: the loop, the stalls' bounds and the costs. */
void costs_derive(const struct cost_evidence *evidence, struct sum *sum);
