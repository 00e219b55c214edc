#pragma once

#include "exporter/report/run_reader.h"

/* Up to `max` runs of the query's namespaces and cluster, newest first, from their run traces
 * alone. */
int runs_list(struct span_source *source, const struct run_query *query, size_t max,
              struct arena *arena, struct run_outline **ret_runs, size_t *ret_count,
              struct error *error);

/* The run that passes the filter and started last; -ENOENT if there is none. */
int runs_find_newest(struct span_source *source, const struct run_filter *filter,
                     struct arena *arena, struct run_outline *ret_run, struct error *error);
