/* Holds a node's sampling to its budget, by choosing how much less often all pods tick. */
#pragma once

#include <stdint.h>

/* What sampling has used since the start. */
struct sampling_use {
    uint64_t at_ns, cpu_ns, samples;
};

struct sampling_budget {
    double cpus; /* that sampling may keep busy */
    int most_halvings;
    struct sampling_use judged; /* last */
    int halvings;
};

/* Once a second. Returns how many times the rate of ticks is to be halved. */
int sampling_budget_update(struct sampling_budget *budget, struct sampling_use use);
