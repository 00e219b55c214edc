/* One pod's measures over one stretch of time. */
#pragma once

#include "exporter/model/measures.h"
#include "exporter/model/sum.h"
#include "mapping/identity.h"
#include "mapping/limits.h"

enum { WINDOW_MAX_EVENTS = 24 };

/* Of the job's own containers: the most that one thread was stalled, and all of them together. */
struct stalls {
    uint64_t worst_ns[STALL_COUNT], all_ns[STALL_COUNT];
};

struct window {
    const struct pod_identity *pod;
    uint64_t start_ns, end_ns; /* since the Unix epoch */
    uint64_t wall_offset_ns;   /* added to an event's monotonic time */
    uint64_t recording;        /* random, and shared by the windows that `sequence` numbers */
    uint64_t sequence;
    bool last;
    struct measures measures;
    struct stalls stalls;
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
