/* One pod's measures over one stretch of time. */
#pragma once

#include "exporter/model/measures.h"
#include "exporter/model/sum.h"
#include "mapping/identity.h"
#include "mapping/limits.h"

enum { WINDOW_MAX_EVENTS = 24 };

/* Of the job's own containers. */
struct cost_evidence {
    uint64_t totals[TOTAL_COUNT];
    uint64_t worst_thread_ns[STALL_COUNT];
    struct loop_candidates candidates;
};

struct window {
    const struct pod_identity *pod;
    uint64_t start_ns, end_ns; /* since the Unix epoch */
    uint64_t wall_offset_ns;   /* added to an event's monotonic time */
    uint64_t recording;        /* random, and shared by the windows that `sequence` numbers */
    uint64_t sequence;
    bool last;
    struct measures measures;
    struct cost_evidence evidence;
    struct resource_limits limits;
    uint64_t lost[SIGNAL_COUNT]; /* on the whole node, during this window */
};

static inline void span_set_pod(struct arena *arena, struct span *span,
                                const struct pod_identity *pod)
{
    attrs_set_string(arena, &span->resource, "k8s.namespace.name", pod->namespace);
    attrs_set_string(arena, &span->resource, "k8s.pod.name", pod->name);
    attrs_set_string(arena, &span->resource, "k8s.pod.uid", pod->uid);
}
