/* A span as it is stored, sent and read back. Its strings and arrays live in an arena. */
#pragma once

#include <string.h>

#include "exporter/model/attrs.h"

struct trace_id {
    uint8_t bytes[16];
};

struct span_id {
    uint8_t bytes[8];
};

struct span_event {
    const char *name;
    uint64_t time_ns;
    struct attrs attrs;
};

struct span_link {
    struct trace_id trace_id;
    struct span_id span_id;
    struct attrs attrs;
};

/* Always a root, of kind INTERNAL. Times are since the Unix epoch. */
struct span {
    struct attrs resource;
    struct trace_id trace_id;
    struct span_id span_id;
    const char *name;
    uint64_t start_ns, end_ns;
    struct attrs attrs; /* most important first: a count limit drops from the end */
    struct span_event *events;
    size_t event_count;
    uint32_t dropped_events;
    struct span_link *links;
    size_t link_count;
    const char *error; /* when set, the status is ERROR with this message */
};

/* The span is valid during the call only. A result other than 0 ends the reading. */
typedef int (*span_visitor)(void *context, const struct span *span);

/* At least the size of the span and its resource as packed OTLP protobuf. */
size_t span_size(const struct span *span);

/* Tells a run's pods apart: the pod's uid, or else the recording. */
static inline const char *span_pod_key(const struct span *span)
{
    const char *uid = attrs_string(&span->resource, "k8s.pod.uid");

    return uid[0] ? uid : attrs_string(&span->attrs, "runprobe.span.recording");
}

static inline bool span_is_digest(const struct span *span)
{
    return strcmp(attrs_string(&span->attrs, "runprobe.span.kind"), "digest") == 0;
}

/* In a run trace, it stands for a pod that has traces of its own. */
static inline bool span_is_entry(const struct span *span)
{
    return strcmp(attrs_string(&span->attrs, "runprobe.span.kind"), "pod") == 0;
}

static inline bool trace_id_equal(const struct trace_id *a, const struct trace_id *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline double event_seconds(const struct span_event *event)
{
    return attrs_number(&event->attrs, "runprobe.duration_s", 0);
}
