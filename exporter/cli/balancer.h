/* The state behind `runprobe balance`. One loop owns it, and times are monotonic. */
#pragma once

#include "exporter/balance/action_log.h"
#include "exporter/balance/actuator.h"
#include "exporter/balance/classes.h"
#include "exporter/cli/outputs.h"
#include "exporter/probe/contention.h"
#include "mapping/cgroup_mounts.h"
#include "mapping/pod_watch.h"

enum { MAX_WAITERS = 8 };

/* A protected workload that a restraint is for. */
struct waiter {
    uint64_t id, cpu_ns;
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

    /* For one that yields. */
    struct restraint restraint;
    struct cpu_setting setting;
    double max_cores, own_limit_cores;
    uint64_t cpu_ns, held_ns; /* running totals, as last read */
    uint64_t due_ns, checked_ns;
    bool to_restore;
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
    struct contention *contention;
    struct pod_watch *watch;
    struct pod_table *pods;
    struct outputs outputs;
    struct workload *workloads;
    bool scan_wanted;

    uint64_t started_wall_ns;
    uint64_t actions[BALANCE_MAX_CLASSES][ACTION_COUNT][STEP_COUNT];
    uint64_t held_ns[BALANCE_MAX_CLASSES], failures[FAILURE_COUNT];
    struct arena arena;
};

/* balance_workloads.c: who is protected, and who yields. */

/* Makes `policy` from the settings, and refuses one that does not fit this host. */
int workloads_resolve_policy(struct balancer *balancer, struct error *error);
void workloads_scan(struct balancer *balancer);
struct workload *workloads_find(const struct balancer *balancer, uint64_t id);
/* Lets go of them all, and writes their last spans. */
void workloads_clear(struct balancer *balancer);

/* balance_control.c: from observations to settings. */

void control_on_contention(void *context, const struct contention_event *event);
/* Reviews the workloads that are due. Returns when the next one is. */
uint64_t control_review(struct balancer *balancer);
void control_release(struct balancer *balancer, struct workload *workload);

/* balance_telemetry.c: log lines, metrics and spans. */

/* `workload` has its restraint from after the action, and the waiters that it was for. */
void telemetry_note_action(struct balancer *balancer, struct workload *workload,
                           const struct restraint *before, uint64_t wait_ns, uint64_t now_ns);
/* For a waiter that joins a restraint which stands already. */
void telemetry_note_waiter(const struct balancer *balancer, const struct workload *workload,
                           struct workload *waiter, uint64_t wait_ns, uint64_t now_ns);
/* Writes a span if one is due, or with `last` if there is anything left to tell. */
void telemetry_write_span(struct balancer *balancer, struct workload *workload, bool last);
void telemetry_fill_metrics(struct balancer *balancer, struct arena *arena,
                            struct metric_set *ret_set);
