/* The pods and threads that the wall account's reader knows. */
#pragma once

#include "exporter/frames/libraries.h"
#include "exporter/frames/python.h"
#include "exporter/model/sampling_budget.h"
#include "exporter/probe/probe.h"
#include "exporter/probe/thread_slots.h"
#include "exporter/probe/wall_sleeps.h"

enum { REMEMBERED_SOCKETS = 1024, THREAD_LABEL_SIZE = 48 };

struct wall_thread {
    struct thread_history history; /* first, so that each is the other */
    uint32_t slot;
    uint64_t found_in_reading;
    uint64_t charged_ns[ROW_COLUMNS];
    uint8_t records_lost;
    uint16_t listening_port;
    struct sleeps sleeps;
    struct wait_sample open_wait; /* none while its time is 0 */
};

struct wall_pod {
    uint64_t id;
    struct pod_history history;
    uint64_t first_seen_ns;
    uint8_t level, level_of_slots;
    char loop_name[17];
    UT_hash_handle hh;
};

struct socket_counts {
    uint64_t key;
    uint32_t retransmitted;
};

struct wall_reader {
    struct wall_pod *pods;
    struct python_codes codes;
    struct libraries libraries;
    struct socket_counts sockets[REMEMBERED_SOCKETS];
    uint64_t readings, read_at_ns, jiffy_ns;
    uint64_t samples, samples_at_reading;
    uint64_t reading_cpu_ns;
    struct sampling_budget budget; /* its halvings are levels added for every pod */
    double idle_s;                 /* of all the node's CPUs, at the last reading */
};

/* NULL for a thread of no run. `ret_pod` may be NULL. */
struct wall_thread *wall_thread_of(const struct probe *probe, uint64_t cgroup, uint32_t tid,
                                   bool add, struct wall_pod **ret_pod);
void wall_thread_remove(struct wall_pod *pod, struct wall_thread *thread);
void wall_pod_remove(struct wall_reader *wall, struct wall_pod *pod);
/* A thread's name, with its part in the run where it shares that name with the loop. */
void wall_label_thread(const struct probe *probe, const struct thread_slot *slot,
                       char label[THREAD_LABEL_SIZE]);
