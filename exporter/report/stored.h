/* Runs from local stores. `dirs` is NULL-terminated. */
#pragma once

#include "exporter/base/error.h"
#include "exporter/report/summary.h"

/* Gives a finished summary, which has no replicas if no store has the run. */
int stored_run_read(const char *const *dirs, const struct trace_id *run, struct summary *summary,
                    struct error *error);
/* Newest first. */
int stored_runs_list(const char *const *dirs, struct arena *arena, struct run_outline **ret_runs,
                     size_t *ret_count, struct error *error);
