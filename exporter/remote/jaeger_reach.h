/*
 * On Elasticsearch and OpenSearch, Jaeger gives by a trace's id only the spans that started within
 * `max_span_age` and a day, whatever range the request has. Only a search reaches older ones.
 */
#pragma once

#include "exporter/remote/jaeger_api.h"

/* Reads the trace by its id, and searches for the rest where that is needed. */
int jaeger_read_whole_trace(struct remote_source *remote, struct trace_reading *reading,
                            struct error *error);
/* Remembers what a span tells of how to search for its run. Returns 0 or -ENOMEM. */
int jaeger_note_clues(const struct remote_source *remote, const struct span *span);
void jaeger_forget_clues(struct jaeger *jaeger);
