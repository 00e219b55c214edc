/* Makes a span readable at a glance in a trace viewer. */
#pragma once

#include "exporter/model/sum.h"

/*
 * Sets the name (from a bounded set), the runprobe.symptom* tags and the status of a window or a
 * digest that has its events, from the sum that it was written from.
 */
void symptoms_label(const struct sum *sum, struct arena *arena, struct span *span);
