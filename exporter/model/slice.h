/* A slice is ten minutes of a run, in a trace of its own. Every node computes the same ids. */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/model/span.h"

#define SLICE_NS (600 * NS_PER_S)
/* In place of a slice's number. */
#define RUN_TRACE INT64_C(-1)
/* It holds the spans of `balance`. No window can start in it, since it is in 1970. */
#define BALANCE_SLICE INT64_C(0)

/* `time_ns` is since the Unix epoch. A window belongs to the slice in which it starts. */
static inline int64_t slice_at(uint64_t time_ns)
{
    return (int64_t)(time_ns / SLICE_NS);
}

/* A negative slice, such as RUN_TRACE, gives the run's own id. */
void slice_trace_id(const struct trace_id *run, int64_t slice, struct trace_id *ret);
/* For a pod with traces of its own, this stands in for the run's id, in its slices' ids too. */
void pod_trace_id(const struct trace_id *run, const char *pod_key, struct trace_id *ret);
