/* Which runs are looked for, in terms that a source can test without reading a run. */
#pragma once

#include "exporter/model/span.h"

struct run_filter {
    const char *name;
    const char *const *namespaces; /* NULL-terminated; NULL for all */
    const char *cluster;           /* NULL for any */
};

struct run_hit {
    struct trace_id run;
    uint64_t start_ns; /* the run started then, or earlier; UINT64_MAX if nothing tells */
};

static inline bool run_filter_admits(const struct run_filter *filter, const char *name,
                                     const char *namespace, const char *cluster)
{
    const char *const *chosen = filter->namespaces;

    while (chosen && *chosen && strcmp(*chosen, namespace) != 0)
        chosen++;
    return strcmp(filter->name, name) == 0 && (!chosen || *chosen) &&
           (!filter->cluster || strcmp(filter->cluster, cluster) == 0);
}
