/*
 * Sends each window to the run trace, its pod's trace or a slice, and sums the slices' windows into
 * digests. All that it knows of a pod can be learnt again from the stored spans, so a restart loses
 * nothing.
 */
#pragma once

#include "exporter/model/source.h"
#include "exporter/model/window.h"

/* Times are since the Unix epoch. */
struct trace_plan_options {
    uint64_t head_ns, window_ns;
    size_t digest_events, max_pods;
    const char *instance; /* the service.instance.id of the stored spans that are this writer's */
    void (*emit)(void *context, const struct trace_id *run, int64_t slice, const struct span *span);
    void *emit_context;
    struct span_source *stored; /* optional: what was emitted before */
    /* Optional. NULL for a pod that is not known. */
    const struct pod_identity *(*find_pod)(void *context, const char *uid);
    void *pods_context;
};

struct trace_plan;

int trace_plan_new(const struct trace_plan_options *options, struct trace_plan **ret_plan);
/* Open digests are not emitted: the next writer rebuilds them. */
void trace_plan_free(struct trace_plan *plan);
DEFINE_AUTO(struct trace_plan *, trace_plan_free)

/* Takes a window whose trace id is its run's, and leaves it as it was emitted. */
void trace_plan_add(struct trace_plan *plan, struct arena *arena, struct span *window);
/* Looks in a stored run for pods whose digests an earlier writer left open. */
void trace_plan_recall(struct trace_plan *plan, const struct trace_id *run, uint64_t now_ns);
/* Reads one stored slice of one such pod. False when there is none left to read. */
bool trace_plan_catch_up(struct trace_plan *plan, uint64_t now_ns);
/* Closes the digests of pods that ended unseen, and forgets pods that are gone. */
void trace_plan_expire(struct trace_plan *plan, uint64_t now_ns);
