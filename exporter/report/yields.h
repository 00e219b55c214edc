/*
 * The agent sees a run that `balance` restrains as throttled, or as queueing behind a neighbour.
 * The spans of `balance` say when that was its doing. They add to no total and cover no time.
 */
#pragma once

#include "exporter/model/span.h"

/* The slice of a run that holds them. No window can start in it, since it is in 1970. */
#define BALANCE_SLICE INT64_C(0)

struct summary;

/* From one span. */
struct yield {
    const char *pod, *host; /* `pod` is "" outside Kubernetes */
    const char *protected_class;
    uint64_t start_ns, end_ns, restrained_ns, quota_ns;
    uint64_t ongoing_ns; /* if it still stood at the end: how soon another span was due */
    bool ongoing_quota;
    double floor_cores, own_limit_cores;
};

/* One replica's. */
struct yield_totals {
    uint64_t restrained_ns, quota_ns;
    const char *protected_class;
    double floor_cores;
};

/* Passes over the spans of a protected run. */
void yields_add_span(struct summary *summary, const struct span *span);
/* Moves costs to CAUSE_YIELDED. Each replica's stretches must be in order. */
void yields_settle(struct summary *summary);
