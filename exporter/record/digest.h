/* One pod's consecutive window spans, added up into one span. Its memory is bounded. */
#pragma once

#include "exporter/model/course.h"

enum { DIGEST_LINKS = 3 };

/* The worst window of a slice. */
struct digest_link {
    int64_t slice;
    struct span_id span_id;
    uint64_t trouble_ns;
};

/* Starts as {0}, and is empty while its sum has no windows. */
struct digest {
    struct sum sum;
    struct course course;
    uint64_t id, dropped_events;
    struct span_event *events;
    size_t event_count;
    struct arena arena; /* of the events */
    struct digest_link links[DIGEST_LINKS];
    size_t link_count;
    struct span_link application; /* from TRACEPARENT */
    bool has_application;
};

void digest_add(struct digest *digest, const struct span *window, size_t max_events);
/* The same windows give the same span, id included. Check the arena for failure. */
void digest_to_span(struct digest *digest, const struct trace_id *run, struct arena *arena,
                    struct span *ret_span);
/* Leaves it empty. */
void digest_done(struct digest *digest);
