/* What differs between two runs, from their reports. */
#pragma once

#include <jansson.h>

/* Adds "comparison" to `report`. docs/reports.md gives its keys. */
void report_add_comparison(json_t *report, const json_t *other);
