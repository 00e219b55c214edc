/*
 * What was done to one pod, or for it, as spans. They come ever further apart, so that a pod keeps
 * to its share of a trace however long it lives. Times are monotonic.
 */
#pragma once

#include "exporter/balance/restraint.h"
#include "exporter/model/span.h"
#include "mapping/identity.h"

enum { ACTION_LOG_EVENTS = 4, ACTION_SPAN_BYTES = 3000, ACTION_TRACE_BYTES = 4950000 };

struct action {
    enum balance_action kind;
    uint64_t time_ns;
    enum balance_step step;
    const char *other_class; /* of the workload on the other side */
    double quota_cores;
    uint64_t wait_ns; /* the wait that began the restraint */
    uint64_t limit_bytes;
};

/* Starts as {0}. */
struct action_log {
    struct action events[ACTION_LOG_EVENTS];
    size_t event_count;
    uint32_t dropped_events;
    uint64_t start_ns, end_ns; /* of what is not yet in a span; 0 if there is nothing */
    uint64_t restrained_ns, quota_ns, rationed_ns[RATIONS];
    bool restrained, by_quota;
    unsigned rations; /* a bit for each that stands */
    uint64_t spans, last_span_ns;
};

struct action_subject {
    const struct pod_identity *pod;
    const char *class;
    uint64_t window_ns; /* the least time between the spans of a restraint that stands */
    bool yielding;
    double floor_cores, own_limit_cores; /* of one that yields; the limit is 0 if it has none */
};

void action_log_add(struct action_log *log, const struct action *action);
/* For one that yields: its restraint from now on. */
void action_log_set_restraint(struct action_log *log, const struct restraint *restraint,
                              uint64_t now_ns);
void action_log_set_ration(struct action_log *log, enum resource resource, bool is_active,
                           uint64_t now_ns);
bool action_log_is_due(const struct action_log *log, const struct action_subject *subject,
                       uint64_t now_ns);
/* Moves what it holds into a span that has its resource already. The ids are the caller's. */
void action_log_to_span(struct action_log *log, const struct action_subject *subject,
                        uint64_t now_ns, uint64_t wall_offset_ns, struct arena *arena,
                        struct span *span);
