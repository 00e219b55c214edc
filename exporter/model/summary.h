/* A run's spans, added up. Each span counts once, in whatever order and however often it comes. */
#pragma once

#include "exporter/model/contacts.h"
#include "exporter/model/course.h"
#include "exporter/model/resource.h"

enum { SUMMARY_MAX_REPLICAS = 4096, SUMMARY_MAX_EVENTS = 32 };

/* What `balance` did to a pod, from one span. */
struct yield {
    const char *pod, *host; /* `pod` is "" outside Kubernetes */
    const char *protected_class;
    uint64_t start_ns, end_ns, restrained_ns, quota_ns, rationed_ns[RATIONS];
    uint64_t ongoing_ns; /* if it still stood at the end: how soon another span was due */
    bool ongoing_quota, is_ongoing[RESOURCE_COUNT];
    double floor_cores, own_limit_cores;
};

/* One pod, or one execution. */
struct replica {
    const char *key;
    struct sum sum;
    /* The CPU limit in the span that was throttled most, and that span's cost. */
    double throttling_cores, most_throttled_s;
    int64_t first_sequence;
    bool ended;
    struct yield yielded; /* all of them together */
    struct contacts contacts;
    const char *addresses; /* of its facts, once the summary is finished */
    struct timed_costs *stretches;
    size_t stretch_count;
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
    bool zoomed;        /* set by a reader that left out some of the run's time on purpose */
    size_t absent_pods; /* that the run trace names, and of which no span was read */
    uint64_t earlier_job_end_ns; /* of one that had the same id, and was left out; or 0 */
    struct sum sum;
    struct replica *replicas;
    size_t replica_count;
    struct worst_event events[SUMMARY_MAX_EVENTS];
    size_t event_count;
    uint64_t events_left_out, unreadable_spans;
    int64_t newest_schema;
    struct yield *yields;
    size_t yield_count;
    struct seen_span *seen;
    struct arena arena;
};

/* A span_visitor. Spans that runprobe did not write are passed over. */
int summary_add_span(void *context, const struct span *span);
/* Orders and totals the replicas. Call once, after the last span. */
void summary_finish(struct summary *summary);
/* Puts the earliest first. */
void replica_sort_stretches(struct replica *replica);
void summary_done(struct summary *summary);

#define AUTO_SUMMARY __attribute__((cleanup(summary_done))) struct summary

/* "worker-0", or else the pod's or the host's name. */
const char *replica_label(const struct replica *replica, char label[128]);
/* False for a launcher, a parameter server and their like, which wait by design. */
bool replica_trains(const struct replica *replica);
/* False for a pipeline's step and its like, which the run's other pods do not wait for. */
bool replica_is_in_step(const struct replica *replica);
bool replica_trains_in_step(const struct replica *replica);
bool summary_is_service(const struct summary *summary);
/* The replica that had the peer's address when `observer`, or with NULL any replica, named it. */
const struct replica *summary_peer_replica(const struct summary *summary,
                                           const struct replica *observer, const char *peer);
/* NULL if there is none. */
const struct worst_event *summary_event(const struct summary *summary, const char *name);
const struct replica *summary_replica_of(const struct summary *summary,
                                         const struct worst_event *event);
