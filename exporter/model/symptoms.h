/* Makes a span readable at a glance in a trace viewer. */
#pragma once

#include "exporter/model/span.h"

/*
 * From the span's own attributes, times and events, sets its name (from a bounded set), its
 * runprobe.symptom* tags and its status. For windows and digests alike.
 */
void symptoms_label(struct arena *arena, struct span *span);
