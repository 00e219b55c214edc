/* The wall account of one pod: each instant of its loop, by class, by phase and by chain. */
#pragma once

#include "exporter/model/steps.h"
#include "exporter/model/wall_rows.h"

enum { WALL_MAX_RANKS = 16 };

/* Where a pod has several loops, each one's classes. Starts as {0}. */
struct rank_times {
    uint64_t (*by)[WALL_CLASSES]; /* WALL_MAX_RANKS of them, or NULL */
};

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
};

void wall_add_row(struct wall *wall, const struct wall_row *row);
/* Without `detail`, only the totals. */
void wall_merge(struct wall *into, const struct wall *from, bool detail);
void wall_done(struct wall *wall);

void rank_times_add(struct rank_times *ranks, size_t rank, enum wall_class class, uint64_t ns);
void rank_times_merge(struct rank_times *into, const struct rank_times *from);
/* For each rank, an object of seconds by class. Zeros are left out. */
json_t *rank_times_to_json(const struct rank_times *ranks);
void rank_times_add_json(struct rank_times *ranks, const json_t *json);
