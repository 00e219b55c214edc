/* Takes out of a span what the settings say not to collect. */
#pragma once

#include "exporter/model/span.h"

struct withheld {
    bool dns_names, addresses, stacks;
};

/* Gives `span` new lists where it must, and leaves those that it had alone. Check the arena. */
void span_withhold(struct arena *arena, struct span *span, struct withheld withheld);
