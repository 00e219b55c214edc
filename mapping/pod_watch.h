/* A thread that lists and then watches one node's pods, and queues what it learns. */
#pragma once

#include "mapping/kube_config.h"
#include "mapping/pod_rules.h"
#include "mapping/pod_table.h"

struct pod_watch;

struct pod_watch_stats {
    bool synced;      /* a whole list has been drained into the table */
    bool connected;   /* the API server's last answer was good */
    bool node_found;  /* the node, or a pod on it, was seen: its name is right */
    uint64_t lists;   /* that were completed */
    uint64_t errors;  /* failed requests */
    uint64_t skipped; /* objects that were malformed or too large */
};

struct pod_watch_timing {
    uint64_t first_backoff_ms, max_backoff_ms;
    uint64_t list_timeout_ms;
    uint64_t watch_s;  /* a watch asks to last between this and twice as long */
    uint64_t grace_ms; /* and counts as hung this long after that */
    uint64_t node_refresh_ms;
};

struct pod_watch_options {
    const char *node_name;                 /* NULL is an error */
    struct pod_rules rules;                /* what it points to must outlive the watch */
    const struct pod_watch_timing *timing; /* NULL for the usual */
    bool reads_node;                       /* for pod_watch_node() */
};

/* Takes `config`, also when it fails. */
int pod_watch_new(struct kube_config *config, const struct pod_watch_options *options,
                  struct pod_watch **ret_watch, struct error *error);
/* Cancels the request under way, so it returns at once. */
void pod_watch_free(struct pod_watch *watch);
DEFINE_AUTO(struct pod_watch *, pod_watch_free)

/* Readable while updates wait. Only pod_watch_drain() reads it. */
int pod_watch_fd(const struct pod_watch *watch);
/* Applies the waiting updates, and never blocks. `now_ns` is since the Unix epoch. */
void pod_watch_drain(struct pod_watch *watch, struct pod_table *table, uint64_t now_ns);
void pod_watch_stats(const struct pod_watch *watch, struct pod_watch_stats *ret_stats);
/* As last read; empty until then. A reading makes the descriptor readable. */
void pod_watch_node(struct pod_watch *watch, struct node_identity *ret_node);
