/* The state behind `runprobe balance`. One loop owns it, and times are monotonic. */
#pragma once

#include <utlist.h>

#include "exporter/agent/outputs.h"
#include "exporter/balance/action_log.h"
#include "exporter/balance/actuator.h"
#include "exporter/balance/classes.h"
#include "exporter/balance/ration.h"
#include "exporter/probe/contention.h"
#include "exporter/probe/egress.h"
#include "mapping/cgroup_mounts.h"
#include "mapping/pod_watch.h"

enum { MAX_WAITERS = 8 };

/* A protected workload that a restraint is for. */
struct waiter {
    uint64_t id, cpu_ns;
};

/* A workload's part in one rationed resource. */
struct share {
    uint64_t looked_ns;
    uint64_t guarded_until_ns; /* of a protected one: until then its use ends a loan */

    /* For one that yields. */
    struct ration ration;
    char device[DEVICE_NUMBER_SIZE];
    uint64_t waiter, set_limit, set_ns;
};

/* A pod, or a cgroup that the policy names. */
struct workload {
    uint64_t id;
    char *path;         /* in the v2 tree */
    const char *cgroup; /* the end of that path, from the top of the tree */
    const struct balance_class *class;
    struct pod_identity pod; /* outside Kubernetes, only the run's id, if it has one */
    char label[2 * NAME_SIZE];
    bool found;
    struct action_log log;
    struct share shares[RATIONS];
    struct io_gauge io; /* these three as last read */
    struct memory_gauge memory;
    struct sender sent;

    /* For one that yields. */
    struct restraint restraint;
    struct cpu_setting setting;
    double max_cores, own_limit_cores;
    uint64_t cpu_ns, held_ns; /* running totals, as last read */
    uint64_t due_ns, checked_ns;
    bool to_restore[RESOURCE_COUNT];
    struct waiter waiters[MAX_WAITERS];
    size_t waiter_count;
    struct workload *prev, *next;
};

enum balance_failure { FAILURE_OVERRIDDEN, FAILURE_WRITE, FAILURE_TOO_MANY, FAILURE_COUNT };

struct balancer {
    const struct settings *settings;
    struct balance_policy policy; /* with the flags applied, and its cgroups' real paths */
    struct cgroup_mounts mounts;
    struct knobs knobs;
    struct contention *contention; /* NULL unless the CPU is balanced */
    struct egress *egress;         /* likewise the network */
    struct pod_watch *watch;
    struct pod_table *pods;
    struct outputs outputs;
    struct workload *workloads;
    bool scan_wanted;
    uint64_t rations_due_ns[RATIONS];

    uint64_t started_wall_ns;
    uint64_t actions[BALANCE_MAX_CLASSES][ACTION_COUNT][STEP_COUNT];
    uint64_t held_ns[BALANCE_MAX_CLASSES], failures[FAILURE_COUNT];
    struct arena arena;
};

static inline struct workload *workloads_find(const struct balancer *balancer, uint64_t id)
{
    struct workload *workload;

    DL_SEARCH_SCALAR(balancer->workloads, workload, id, id);
    return workload;
}
