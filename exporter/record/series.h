/* The node's cumulative metrics. Their labels are bounded, and no run, pod or name is among them.
 */
#pragma once

#include "exporter/model/measures.h"
#include "exporter/model/metric.h"

struct series_table;

/*
 * `max_series` counts as Prometheus does, buckets and overflow points included. However low it is,
 * each metric can have one point.
 */
int series_table_new(size_t max_series, struct series_table **ret_table);
void series_table_free(struct series_table *table);
DEFINE_AUTO(struct series_table *, series_table_free)

/* `namespace` may be "". A new series starts at `since_ns`. Times are since the Unix epoch. */
void series_table_add(struct series_table *table, const char *namespace, const char *workload_class,
                      const struct measures *measures, uint64_t since_ns);
/* Points the histograms that counted the span's events at it. Call once the span is emitted. */
void series_table_add_exemplars(struct series_table *table, const char *namespace,
                                const char *workload_class, const struct span *span);
/* Forgets series that have not grown since `cutoff_ns`. */
void series_table_expire(struct series_table *table, uint64_t cutoff_ns);
/* As `max_series` counts. */
size_t series_table_count(const struct series_table *table);
/* The points borrow from the table until it next changes. */
void series_table_export(const struct series_table *table, struct arena *arena,
                         struct metric_set *set);
