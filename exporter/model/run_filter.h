/* Which runs are looked for, in terms that a source can test without reading a run. */
#pragma once

#include "exporter/model/span.h"

enum { RUN_FILTER_MAX_WORDS = 8 };

/* What is NULL or 0 admits all. Lists are NULL-terminated. */
struct run_filter {
    const char *name, *id_prefix;
    const char *const *words; /* each must be in the id, the name or the project, in any case */
    const char *const *namespaces;
    const char *cluster;
    uint64_t until_ns; /* a source may leave out the runs that started later */
};

/* Those that the filter does not test may be NULL. */
struct run_labels {
    const char *id, *name, *project, *namespace, *cluster;
};

bool run_filter_admits(const struct run_filter *filter, const struct run_labels *run);
/* From a span's or an outline's `ml.run.*`. */
struct run_labels run_labels_of(const struct attrs *run, const char *namespace,
                                const char *cluster);

struct run_hit {
    struct trace_id run;
    uint64_t start_ns; /* the run started then, or earlier; UINT64_MAX if nothing tells */
    bool is_fixed;     /* every search gives that time, so it orders the run without a read */
};

struct run_hits {
    struct run_hit *items;
    size_t count;
    uint64_t horizon_ns; /* a run that is left out started then or earlier; 0 if none is */
    bool stopped_short;  /* older runs are out of any search's reach */
};
