/* How far the verdict can be trusted: what was watched, and what was not seen. */
#pragma once

#include "exporter/rules/diagnosis.h"

json_t *coverage_json(const struct diagnosis *diagnosis, const int *attempt_of);
