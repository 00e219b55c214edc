/* Which spans of a run are wanted. */
#pragma once

#include "exporter/model/span.h"

struct run_query {
    struct trace_id run;
    uint64_t from_ns, to_ns;       /* since the Unix epoch; 0 for the run's own start or end */
    const char *const *namespaces; /* NULL-terminated; NULL for all */
    const char *cluster;           /* NULL for any */
    /* Optional: told after each trace of a long read. */
    void (*on_progress)(size_t traces_read, size_t traces_expected);
};

enum { MAX_TENANTS = 8 };

struct tenant {
    const char *cluster, *namespace;
};

static inline bool query_is_zoomed(const struct run_query *query)
{
    return query->from_ns || query->to_ns;
}

static inline bool query_overlaps(const struct run_query *query, uint64_t start_ns, uint64_t end_ns)
{
    return (!query->from_ns || end_ns > query->from_ns) &&
           (!query->to_ns || start_ns < query->to_ns);
}

struct tenant tenant_of(const struct span *span);
/* By place alone. */
bool query_chooses(const struct run_query *query, const struct span *span);
