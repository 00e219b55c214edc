/* Retries and resumes keep a run's id. A new attempt begins when all of the last one's pods ended.
 */
#pragma once

#include "exporter/model/summary.h"

/* Also gives each replica's attempt, counted from 1. `attempt_of` starts zeroed. */
json_t *attempts_json(const struct summary *summary, int *attempt_of);
