/*
 * Finds a job's main loop among its threads: the oldest one that is at work. Wrappers such as a
 * shell or torchrun are older but idle, and data loaders and pool threads are younger.
 */
#pragma once

#include "exporter/model/breakdown.h"

enum { LOOP_MAX_CANDIDATES = 4 };

struct loop_thread {
    uint64_t birth_order;        /* lower is older; it also identifies the thread */
    uint64_t times[ROW_COLUMNS]; /* CPU time and each reason, so far in this window */
    char name[17];
};

/* Oldest first, and each busier than those before it. Starts as {0}. */
struct loop_candidates {
    struct loop_thread threads[LOOP_MAX_CANDIDATES + 1];
    size_t count;
};

void loop_offer(struct loop_candidates *candidates, const struct loop_thread *thread);
void loop_merge(struct loop_candidates *into, const struct loop_candidates *from);
/* NULL if every thread slept through the window. */
const struct loop_thread *loop_choose(const struct loop_candidates *candidates, uint64_t window_ns);
