/* Lists of runs, newest first, a page at a time. */
#pragma once

#include <jansson.h>

#include "exporter/model/source.h"

struct list_query {
    struct run_filter filter;
    size_t limit;
    const char *before;        /* the "next" of the page before, or NULL */
    struct row_memory *memory; /* optional */
    bool is_for_display;       /* with verdicts, and the true length of a run that has not ended */
};

/* docs/reports.md gives the keys. Fails with -EINVAL for a bad `before`. */
int runs_list(struct span_source *source, const struct list_query *query, json_t **ret_list,
              struct error *error);
