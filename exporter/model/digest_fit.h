/* Sheds a span's detail until it fits its share of a trace. Totals are never shed. */
#pragma once

#include "exporter/model/breakdown.h"
#include "exporter/model/span.h"

/* At least the size of the span and its resource as packed OTLP protobuf. */
size_t span_size(const struct span *span);
/* Changes the span's arrays in place. It may stay larger, if it has only totals left. */
void span_fit(struct arena *arena, struct span *span, size_t max_bytes);

/* Keeps the worst of each name before the second worst of any, in time order. Returns the count. */
size_t span_events_keep_worst(struct span_event *events, size_t count, size_t max);
/* The kind of breakdown that an attribute holds, or -1. */
int breakdown_of_key(const char *key);
/* Folds the breakdown to at most `max_rows`, and fewer if a backend would cut its text. */
const char *breakdown_text(struct arena *arena, struct breakdown *breakdowns,
                           enum breakdown_kind kind, size_t max_rows);

#define HISTOGRAM_PREFIX "runprobe.histogram."
enum { ATTR_MAX_JSON_SIZE = 2000 };
