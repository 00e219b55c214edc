/* What is kept of each of a pod's ranks, beside the account of the one that waited least. */
#pragma once

#include "exporter/model/wall_rows.h"

enum { WALL_MAX_RANKS = 64 };

struct rank_time {
    int rank;
    uint64_t by[WALL_CLASSES];
};

/* In the order of their numbers. Starts as {0}. */
struct rank_times {
    struct rank_time *items;
    size_t count;
};

/* The first of a pod's ranks to end. There is none while `time_ns` is 0. */
struct rank_end {
    uint64_t time_ns;
    int rank, exit_code, signal;
};

void rank_times_add(struct rank_times *ranks, int rank, enum wall_class class, uint64_t ns);
void rank_times_merge(struct rank_times *into, const struct rank_times *from);
/* An object for each rank. Those that waited most are left out, until it has `max_size` bytes. */
json_t *rank_times_to_json(const struct rank_times *ranks, size_t max_size);
void rank_times_add_json(struct rank_times *ranks, const json_t *json);
