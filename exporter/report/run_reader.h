/* Reads a run from its traces, counting each stretch of each pod's time once. */
#pragma once

#include "exporter/report/source.h"
#include "exporter/report/summary.h"

struct run_query {
    struct trace_id run;
    uint64_t from_ns, to_ns;       /* since the Unix epoch; 0 for the run's own start or end */
    const char *const *namespaces; /* NULL-terminated; NULL for all */
    const char *cluster;           /* NULL for any */
    /* Optional: told after each trace of a long read. */
    void (*on_progress)(size_t traces_read, size_t traces_expected);
};

/*
 * Gives a finished summary. Fails with -ENOENT if nothing matches, and with -ENOTUNIQ if the run
 * id is in more than one of the chosen namespaces or clusters.
 */
int run_read(struct span_source *source, const struct run_query *query, struct summary *summary,
             struct error *error);

/* Up to `max` runs, newest first, from their run traces alone. */
int runs_list(struct span_source *source, const char *const *namespaces, size_t max,
              struct arena *arena, struct run_outline **ret_runs, size_t *ret_count,
              struct error *error);
