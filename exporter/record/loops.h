/* Finds the threads whose progress is a pod's: one for each rank. See docs/time.md. */
#pragma once

#include "exporter/model/wall.h"
#include "exporter/record/moment.h"

struct loops {
    struct thread_history *threads[WALL_MAX_RANKS]; /* oldest first */
    size_t count;
    bool are_ranks; /* and not just programs side by side */
};

/* A period's processes in the job's own containers, oldest first. Starts as {0}. */
struct processes {
    struct process *items;
    size_t count;
};

bool processes_list(const struct pod_history *pod, struct processes *processes);
void processes_done(struct processes *processes);
struct loops loops_at(struct processes *processes, uint64_t tick);
/* Of the live children of the process `pid`, and of the youngest. */
size_t children_at(const struct processes *processes, uint32_t pid, uint64_t tick,
                   struct thread_history **ret_youngest);
