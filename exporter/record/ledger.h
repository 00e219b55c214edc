/*
 * Collects measures by pod and container, and hands them on: to the metrics once the pod's labels
 * are known, and as windows if it is a run. A pod that the API names late loses nothing; its first
 * window is only longer.
 */
#pragma once

#include "exporter/model/window.h"
#include "exporter/record/series.h"

/* Both clocks at one moment. */
struct instant {
    uint64_t monotonic_ns, wall_ns;
};

/* Whose a cgroup is. */
struct owner {
    const char *pod;       /* its uid as the cgroup has it; "" outside every pod */
    const char *container; /* "" for the pod's own cgroup */
    uint64_t pod_cgroup, container_cgroup;
    uint64_t created_ns; /* of the pod's cgroup, monotonic; 0 if it is older than the agent */
};

struct ledger_sources {
    const struct pod_identity *(*find_pod)(void *context, const char *pod);
    /* When the cgroup lost its last process, monotonic; 0 while it has one. */
    uint64_t (*emptied_ns)(void *context, uint64_t cgroup);
    /* Leaves `limits` alone if the cgroup is gone. */
    void (*read_limits)(void *context, uint64_t cgroup, struct resource_limits *limits);
    void *context;
};

struct ledger_options {
    struct ledger_sources sources;
    struct series_table *series;
    void (*emit)(void *context, struct window *window);
    void *emit_context;
    size_t max_pods;
    uint64_t label_patience_ns; /* how long metrics wait for a pod to be named */
    uint64_t seed;              /* random, for recording ids */
};

struct ledger_stats {
    size_t pods, max_pods;
    uint64_t pods_never_named;
    uint64_t refused; /* times that a full ledger sent a pod's measures to the unknown class */
};

enum ledger_step {
    LEDGER_SETTLE,      /* only pods that have ended close their windows */
    LEDGER_NEXT_WINDOW, /* every pod does */
    LEDGER_FINISH,      /* the same, and pods that are ending are not waited for */
};

struct ledger;

int ledger_new(const struct ledger_options *options, struct instant now,
               struct ledger **ret_ledger);
void ledger_free(struct ledger *ledger);

/* Where a cgroup's measures go; never NULL. `owner` is NULL for a cgroup that was never named. */
struct measures *ledger_inbox(struct ledger *ledger, const struct owner *owner);
/* `lost` is the node's running count for each signal. */
void ledger_step(struct ledger *ledger, enum ledger_step step, const uint64_t lost[SIGNAL_COUNT],
                 struct instant now);
/* Time alone can make a window due only for a pod that was already ending, or had no name. */
enum ledger_scope { LEDGER_ALL_PODS, LEDGER_WAITING_PODS };
/* Whether a step now would close a window that is waiting: for a pod's end, or for its name. */
bool ledger_has_window_due(struct ledger *ledger, enum ledger_scope scope, struct instant now);
/* As of the last step. */
bool ledger_has_live_run(const struct ledger *ledger);
void ledger_stats(const struct ledger *ledger, struct ledger_stats *ret_stats);
