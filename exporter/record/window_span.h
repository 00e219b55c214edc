/* The span that records a window. */
#pragma once

#include "exporter/model/window.h"

/* What the recorder adds. */
struct window_context {
    const struct attrs *resource;
    const char *const *why_off; /* for each signal; NULL where it is on */
    const char *run_url;
    struct trace_id trace_id;
    struct span_id span_id;
    const char *why_no_frames;
    const char *const *syscalls; /* those chosen; NULL-terminated, or NULL */
};

/* Trims the window's events. Check the arena for failure. */
void window_to_span(struct window *window, const struct window_context *context,
                    struct arena *arena, struct span *ret_span);
