/* A run's spans, added up. Each span counts once, in whatever order and however often it comes. */
#pragma once

#include "exporter/model/breakdown.h"
#include "exporter/model/span.h"

enum { SUMMARY_MAX_REPLICAS = 16384, SUMMARY_MAX_EVENTS = 32 };

struct sums {
    uint64_t totals[TOTAL_COUNT];
    bool measured[TOTAL_COUNT];
    struct breakdown breakdowns[BREAKDOWN_KINDS];
};

/* One pod, or one execution. */
struct replica {
    const char *key;
    struct attrs resource;
    struct attrs
        facts; /* ml.replica.*, runprobe.pod.* and runprobe.limit.*, from its latest span */
    uint64_t start_ns, end_ns, observed_ns;
    uint64_t spans;
    bool ended;
    struct sums sums;
    uint64_t stall_min_ns[STALL_COUNT], stall_max_ns[STALL_COUNT];
};

/* The longest event of one name. */
struct worst_event {
    struct span_event event;
    const char *replica;
};

struct run_outline {
    struct attrs run; /* ml.run.* */
    uint64_t start_ns, end_ns;
    size_t replica_count;
    bool ended;
};

/* Starts as {0}. */
struct summary {
    struct run_outline outline;
    struct sums sums;
    struct replica *replicas;
    size_t replica_count;
    struct worst_event events[SUMMARY_MAX_EVENTS];
    size_t event_count;
    const char *why_off[SIGNAL_COUNT];
    uint64_t lost[SIGNAL_COUNT];
    uint64_t events_left_out, unreadable_spans;
    struct seen_span *seen;
    struct arena arena;
};

/* A span_visitor. Spans that runprobe did not write are passed over. */
int summary_add_span(void *context, const struct span *span);
/* Orders and totals the replicas. Call once, after the last span. */
void summary_finish(struct summary *summary);
void summary_done(struct summary *summary);

#define AUTO_SUMMARY __attribute__((cleanup(summary_done))) struct summary

/* "worker-0", or else the pod's or the host's name. */
const char *replica_label(const struct replica *replica, char label[128]);
