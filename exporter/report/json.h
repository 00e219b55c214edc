/* Reports and run lists as JSON. docs/reports.md gives the keys. */
#pragma once

#include <stdio.h>

#include "exporter/model/summary.h"

json_t *report_json(struct summary *summary);
json_t *run_outline_json(const struct run_outline *outline);
/* Takes `rows`. */
json_t *runs_json(json_t *rows);
/* Takes `json`, which may be NULL; that is a failure. */
int report_print_json(json_t *json, FILE *out);
