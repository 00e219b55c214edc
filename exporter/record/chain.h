/* Follows one tick from a loop, through whoever it waited for, to what that thread was doing. */
#pragma once

#include "exporter/record/loops.h"

struct scene {
    const struct pod_history *pod;
    const struct processes *processes;
    struct thread_history **stirring; /* all but those that slept through the period on nothing */
    size_t stirring_count;
    double busy_cpus; /* by the pod, on average */
    uint64_t tick;
};

struct chain {
    struct moment loop, end;
    enum wall_class class;
    enum phase phase; /* the loop's, or else the first that a link has */
    bool via_worker;  /* another process, or a Python thread; not the loop's own native pool */
    bool via_replica;
    bool via_gil;
    bool is_stranded; /* the end waits for something that nothing works on */
};

struct chain chain_follow(const struct scene *scene, struct thread_history *loop);
/* How many of the pod's threads were running, and how many were ready to. */
void count_ready(const struct scene *scene, int *ret_running, int *ret_ready);
enum cause cause_of_queueing(const struct scene *scene, const struct moment *queued);
