/* Corrects each replica's costs with what only the whole run shows. Call it once, before a
 * diagnosis. */
#pragma once

#include "exporter/model/summary.h"

void costs_settle(struct summary *summary);
/* A test beyond its cost. */
bool cause_holds(const struct summary *summary, const struct replica *replica, enum cause cause);
