/* Where spans are read from: local stores, Jaeger or Tempo. A source serves one thread at a time.
 */
#pragma once

#include "exporter/base/error.h"
#include "exporter/model/run_filter.h"
#include "exporter/model/slice.h"

struct span_source {
    /*
     * Visits one slice of the run, or RUN_TRACE; -ENOENT if there is none, and -ERANGE if a backend
     * cannot give what it has. Adds the records that it could not read to `*damaged`.
     */
    int (*read_trace)(struct span_source *source, const struct trace_id *run, int64_t slice,
                      span_visitor visitor, void *context, size_t *damaged, struct error *error);
    /* The runs that may pass the filter, each once. A backend stops at about `wanted`. */
    int (*find_runs)(struct span_source *source, const struct run_filter *filter, size_t wanted,
                     struct arena *arena, struct run_hits *ret_hits, struct error *error);
    /* Optional: a number that changes whenever an ended run gets more spans. */
    uint64_t (*stamp_run)(struct span_source *source, const struct trace_id *run);
    void (*free)(struct span_source *source);
    const char *name; /* for messages: directories, or a URL without credentials */
    /* While this is set, reads may skip the spans that have none of these pod keys, up to a NULL.
     */
    const char *const *only_pods;
    /* While this is set, it is the `ml.run.id` of the run that is read, by which to search. */
    const char *run_id;
};

static inline void span_source_free(struct span_source *source)
{
    if (source)
        source->free(source);
}
DEFINE_AUTO(struct span_source *, span_source_free)
