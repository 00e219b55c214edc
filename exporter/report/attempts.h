/* Groups replicas by when they ran. Those that overlap are a stage, and a retry is a new attempt.
 */
#pragma once

#include "exporter/model/summary.h"

/* The arrays start as zeros, and get each replica's numbers, from 1. */
json_t *attempts_json(const struct summary *summary, int *attempt_of, int *stage_of);
