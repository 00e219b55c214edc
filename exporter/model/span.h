/* A span as it is stored, sent and read back. Its strings and arrays live in an arena. */
#pragma once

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
