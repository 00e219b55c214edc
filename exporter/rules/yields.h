/*
 * The agent sees a run that `balance` restrains as throttled, queueing or waiting for a resource.
 * The spans of `balance` say when that was its doing. They add to no total and cover no time.
 */
#pragma once

#include "exporter/model/summary.h"

/* Moves a finished summary's costs to CAUSE_YIELDED. Call once. */
void yields_settle(struct summary *summary);
bool yields_may_explain(enum cause cause);
