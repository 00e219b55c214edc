/* A run's row in a list, from a bounded number of its traces. */
#pragma once

#include <jansson.h>

#include "exporter/report/run_skim.h"

struct run_rows {
    json_t *json; /* an array, which the caller makes */
    uint64_t start_ns[MAX_TENANTS];
};

/* Adds a row for each namespace and cluster of the filter's that the run is in. */
int run_rows(struct span_source *source, const struct trace_id *run,
             const struct run_filter *filter, bool with_verdicts, struct run_rows *rows,
             struct error *error);
