/* What is known of this node's pods. One thread owns it. Times are since the Unix epoch. */
#pragma once

#include "exporter/base/cleanup.h"
#include "mapping/identity.h"

struct pod_table;

struct pod_table_stats {
    size_t pods;      /* held now, at about 7 KB each */
    uint64_t evicted; /* ended pods that made room for others */
    uint64_t dropped; /* updates for which there was no room */
};

int pod_table_new(size_t max_pods, struct pod_table **ret_table);
void pod_table_free(struct pod_table *table);
DEFINE_AUTO(struct pod_table *, pod_table_free)

/* NULL if unknown. Valid until the table next changes, by pod_watch_drain() or an expiry. */
const struct pod_identity *pod_table_find(const struct pod_table *table, const char *cgroup_uid);
/* Forgets pods that were deleted five minutes ago. */
void pod_table_expire(struct pod_table *table, uint64_t now_ns);
void pod_table_stats(const struct pod_table *table, struct pod_table_stats *ret_stats);

/* Keeps what only earlier versions of the pod showed, such as container ids before a restart. */
void pod_table_put(struct pod_table *table, const struct pod_identity *pod, uint64_t now_ns);
/* The pod's last version: it ends, as Deleted unless it has a reason of its own. */
void pod_table_delete(struct pod_table *table, const struct pod_identity *pod, uint64_t now_ns);
/* Pods that are not put between these two calls count as deleted. */
void pod_table_begin_list(struct pod_table *table);
void pod_table_end_list(struct pod_table *table, uint64_t now_ns);
