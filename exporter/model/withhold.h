/* Takes out of a span what the `collect` settings keep on the node. */
#pragma once

#include "exporter/model/quantities.h"

/* Keeps the attributes of the span and its events whose class is in `allowed`. Check the arena. */
void span_withhold(struct arena *arena, struct span *span, enum privacy allowed);
