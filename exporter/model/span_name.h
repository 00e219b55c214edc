/* Backends index span names, so a workload's own words never get into one. */
#pragma once

#include "exporter/model/attrs.h"

/* Unless OTEL_SERVICE_NAME gives another. */
#define DEFAULT_SERVICE_NAME "runprobe"

/* Of the span that stands in a run trace for a pod with traces of its own. */
#define ENTRY_SPAN_NAME "pod"

enum { SPAN_NAME_SIZE = 96 };

/* Such as "run", or "worker-3: cpu_throttled" for a span with a symptom. */
void span_name_make(const struct attrs *attrs, char name[SPAN_NAME_SIZE]);
/* The replica's index in such a name, 0 if it has none; -1 for a name of another form. */
int span_name_index(const char *name);
