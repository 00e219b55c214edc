/* The wall account of one pod: each instant of its loop, by class, by phase and by chain. */
#pragma once

#include "exporter/model/ranks.h"
#include "exporter/model/steps.h"

/* Starts as {0}. */
struct wall {
    uint64_t by[WALL_CLASSES], phases[PHASES], costs[CAUSE_COUNT];
    uint64_t ticks;
    uint64_t loop_cpu_ns, loop_sleep_ns;
    bool saw_python;
    char loop_name[17];
    uint8_t python_minor;
    size_t most_threads;
    struct python_loops loops; /* by the monotonic clock */
    struct wall_rows rows;
    struct rank_times ranks;
    uint64_t compared_ns; /* with the pod's other ranks */
    uint64_t lead_ns;     /* of that, by which the median of those waited longer */
    /* The latest standstill: a row for each place, whose time is how long all had stood. */
    struct wall_rows stands;
    uint64_t stands_end_ns; /* monotonic, as is the next's */
    struct rank_end first_end;
};

void wall_add_row(struct wall *wall, const struct wall_row *row);
/* Without `detail`, only the totals. */
void wall_merge(struct wall *into, const struct wall *from, bool detail);
void wall_done(struct wall *wall);
