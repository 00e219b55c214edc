/* What differs between two runs, for each hour of running. */
#pragma once

#include <jansson.h>

/* Adds "comparison" to `report`: the largest differences first, time lost before all else. */
void report_add_comparison(json_t *report, const json_t *other);
