/* Reads a run from its traces, counting each stretch of each pod's time once. */
#pragma once

#include "exporter/model/source.h"
#include "exporter/model/summary.h"
#include "exporter/report/run_query.h"

/*
 * Gives a finished summary. Fails with -ENOENT if there is no such run, with -EDOM if none of it is
 * in the range, and with -ENOTUNIQ if the run id is in more than one of the chosen namespaces or
 * clusters.
 */
int run_read(struct span_source *source, const struct run_query *query, struct summary *summary,
             struct error *error);
