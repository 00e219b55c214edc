/* One slow or failed occurrence, and the list that keeps the worst of each name. */
#pragma once

#include "exporter/model/attrs.h"

enum { EVENT_MAX_FIELDS = 12, EVENT_TEXT_SIZE = 2048, EVENTS_KEPT_PER_NAME = 4 };

/* Built on the stack, starting from its first four members. The name and the keys are static. */
struct probe_event {
    const char *name;
    uint64_t end_ns; /* monotonic */
    uint64_t duration_ns;
    uint64_t severity;
    size_t field_count, text_size;
    struct attr fields[EVENT_MAX_FIELDS]; /* a string's `integer` is its offset in `text` */
    char text[EVENT_TEXT_SIZE];
};

/* What does not fit is cut. */
void probe_event_set_string(struct probe_event *event, const char *key, const char *value);
void probe_event_set_int(struct probe_event *event, const char *key, int64_t value);
void probe_event_set_seconds(struct probe_event *event, const char *key, uint64_t ns);
void probe_event_set_bool(struct probe_event *event, const char *key, bool value);
void probe_event_copy_fields(const struct probe_event *event, struct arena *arena,
                             struct attrs *attrs);

struct event_list {
    struct probe_event **items; /* each is allocated only as far as its text goes */
    size_t count;
    uint64_t left_out; /* by the kernel's rate limit, or by worse ones here */
};

/* Whether an event would be kept, for callers whose fields are costly to make. */
bool event_list_wants(const struct event_list *list, const struct probe_event *event);
void event_list_add(struct event_list *list, const struct probe_event *event);
/* Keeps the `max` events that rank highest within their names, and puts them in time order. */
void event_list_trim(struct event_list *list, size_t max);
void event_list_done(struct event_list *list);
