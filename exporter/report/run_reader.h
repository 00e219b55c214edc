/* Reads a run from its traces, counting each stretch of each pod's time once. */
#pragma once

#include "exporter/model/source.h"
#include "exporter/model/summary.h"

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

enum { MAX_TENANTS = 8 };

struct tenant {
    const char *cluster, *namespace;
};

struct skimmed_run {
    struct tenant tenants[MAX_TENANTS]; /* where the run id was seen; none if nothing matches */
    size_t tenant_count;
    struct run_outline outline; /* only of use when there is one tenant */
};

/* Reads the run trace, and at most two pods' own. The result's text is in `arena`. */
int run_skim(struct span_source *source, const struct run_query *query, struct arena *arena,
             struct skimmed_run *ret_run, struct error *error);
