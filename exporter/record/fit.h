/* Cuts a span's detail by a quarter at a time, until it fits its share of a trace. Totals are never
 * shed. */
#pragma once

#include "exporter/model/sum.h"

/* Changes the span's arrays in place. It may stay larger, if it has only totals left. */
void span_fit(struct arena *arena, struct span *span, size_t max_bytes);

/* Keeps the worst of each name before the second worst of any, in time order. Returns the count. */
size_t span_events_keep_worst(struct span_event *events, size_t count, size_t max);
/* Past SPAN_MAX_ATTRS, the least totals move into one attribute, from which they are read back. */
void span_fit_attrs(struct arena *arena, struct span *span);
