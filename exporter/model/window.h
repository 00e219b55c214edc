/* One pod's measures over one stretch of time, and the span that records them. */
#pragma once

#include "exporter/model/cost.h"
#include "exporter/model/measures.h"
#include "exporter/model/span.h"
#include "mapping/identity.h"
#include "mapping/limits.h"

enum { SPAN_SCHEMA = 1, WINDOW_MAX_EVENTS = 24 };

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

/* What the recorder adds. */
struct window_context {
    const struct attrs *resource;
    const char *const *why_off; /* for each signal; NULL where it is on */
    const char *run_url;
    struct trace_id trace_id;
    struct span_id span_id;
};

/* Ranks and trims the window's lists. Check the arena for failure. */
void window_to_span(struct window *window, const struct window_context *context,
                    struct arena *arena, struct span *ret_span);
