/* The wall time that each cause took from a job's main loop in one window. See docs/diagnosis.md.
 */
#pragma once

#include "exporter/model/loop.h"

enum cause {
    CAUSE_THROTTLED,
    CAUSE_NEIGHBOR,
    CAUSE_OVERSUBSCRIBED,
    CAUSE_DISK,
    CAUSE_REMOTE_FS,
    CAUSE_MEMORY,
    CAUSE_BLOCKED,
    CAUSE_DNS_TIMEOUTS,
    CAUSE_DNS_SLOW,
    CAUSE_DNS_SEARCH,
    CAUSE_TCP,
    CAUSE_COUNT,
};

extern const char *const cause_names[CAUSE_COUNT];

enum estimate { ESTIMATE_LIKELY, ESTIMATE_LEAST, ESTIMATE_MOST, ESTIMATES };

/* runprobe.cost.CAUSE_s, or with _min_s or _max_s. */
const char *cost_attr_key(enum cause cause, enum estimate estimate, char key[ATTR_KEY_SIZE]);

/* Of the job's own containers. */
struct cost_evidence {
    uint64_t totals[TOTAL_COUNT];
    uint64_t worst_thread_ns[STALL_COUNT];
    struct loop_candidates candidates;
};

struct costs {
    uint64_t ns[CAUSE_COUNT][ESTIMATES];
};

/* The likely costs add up to no more than `window_ns`. */
void costs_estimate(const struct cost_evidence *evidence, uint64_t window_ns,
                    struct costs *ret_costs);
