/* Where probes put what they read, and what they ask about a cgroup. */
#pragma once

#include "exporter/model/history.h"
#include "exporter/model/measures.h"
#include "exporter/model/phase_rule.h"

enum neighbor_kind { NEIGHBOR_OWN_RUN, NEIGHBOR_WORKLOAD, NEIGHBOR_SYSTEM };

struct neighbor {
    enum neighbor_kind kind;
    char name[128];
};

struct whereabouts {
    uint64_t pod; /* its cgroup; 0 unless it is a run's, or may turn out to be */
    bool in_main_container, has_replicas;
};

struct probe_sink {
    /* Never NULL. */
    struct measures *(*measures_of)(void *context, uint64_t cgroup);
    bool (*is_removed)(void *context, uint64_t cgroup);
    /* What the cgroup `holder`, in which `comm` ran, is to `cgroup`. */
    void (*describe_holder)(void *context, uint64_t cgroup, uint64_t holder, const char *comm,
                            struct neighbor *ret_neighbor);
    struct whereabouts (*locate)(void *context, uint64_t cgroup);
    /* Adds a period of a pod's threads to `wall`. */
    void (*account)(struct pod_history *pod, struct wall *wall);
    void *context;
};

struct probe_options {
    const char *root; /* a directory in the cgroup v2 tree */
    bool enabled[SIGNAL_COUNT];
    uint64_t slow_ns[SIGNAL_COUNT]; /* from here on an occurrence is an event */
    uint64_t stuck_ns, event_interval_ns;
    uint32_t max_cgroups, max_threads;
    double sampling_share; /* of the node's CPUs */
    bool user_stacks, withholds_frames;
    bool a_job_waits;                      /* for the probes to start */
    const struct phase_rules *phase_rules; /* may be NULL */
    const char *const *syscalls;           /* NULL-terminated, or NULL */
    struct probe_sink sink;
};
