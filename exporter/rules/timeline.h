/* Each replica's costs on one time axis. A stretch's are spread evenly over its time. */
#pragma once

#include "exporter/model/summary.h"

enum {
    TIMELINE_COLUMNS = 60, /* as shown */
    SLOTS_PER_COLUMN = 4,
    TIMELINE_SLOTS = TIMELINE_COLUMNS * SLOTS_PER_COLUMN,
};

/* After one row for each enum cause. */
enum {
    ROW_OBSERVED = CAUSE_COUNT,
    ROW_CPU,
    ROW_WAITING,
    ROW_ASIDE,
    TIMELINE_ROWS = ROW_ASIDE + ASIDES
};

struct replica_timeline {
    float slots[TIMELINE_SLOTS][TIMELINE_ROWS]; /* seconds */
    int64_t clock_ahead_ns;                     /* of its node, taken off its times */
    bool is_in_step, trains;
};

struct timeline {
    uint64_t start_ns;
    double slot_s;
    struct replica_timeline *replicas;
};

int timeline_make(const struct summary *summary, struct timeline *timeline);
void timeline_done(struct timeline *timeline);
uint64_t timeline_time_ns(const struct timeline *timeline, int slot);
