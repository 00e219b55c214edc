/* One pod's consecutive window spans, added up into one span. Its memory is bounded. */
#pragma once

#include "exporter/model/breakdown.h"
#include "exporter/model/span.h"

enum { DIGEST_LINKS = 3 };

/* The worst window of a slice. */
struct digest_link {
    int64_t slice;
    struct span_id span_id;
    uint64_t trouble_ns;
};

/* Starts as {0}, and is empty while `windows` is 0. */
struct digest {
    uint64_t windows, start_ns, end_ns, observed_ns, dropped_events;
    uint64_t id;
    struct attrs resource;
    struct attrs attrs; /* those that add up are integers here, and times are nanoseconds */
    struct span_event *events;
    size_t event_count;
    struct breakdown breakdowns[BREAKDOWN_KINDS];
    json_t *histograms; /* by attribute, then by label: a count for each bucket */
    struct digest_link links[DIGEST_LINKS];
    size_t link_count;
    struct span_link application; /* from TRACEPARENT */
    bool has_application;
    size_t copies; /* into the arena, since it was last compacted */
    struct arena arena;
};

/* Check the digest's arena for failure. */
void digest_add(struct digest *digest, const struct span *window, size_t max_events);
/* The same windows give the same span, id included. Check the arena for failure. */
void digest_to_span(struct digest *digest, const struct trace_id *run, struct arena *arena,
                    struct span *ret_span);
/* Leaves it empty. */
void digest_done(struct digest *digest);

bool span_is_digest(const struct span *span);
/* Tells a run's pods apart: the pod's uid, or else the recording. */
const char *span_pod_key(const struct span *span);
