/* A report's `steps`: how many, how long, and when they became slower. */
#pragma once

#include "exporter/rules/diagnosis.h"

/* Of replicas that ran one after another; `sum` is theirs. JSON's null if no period is clear. */
json_t *steps_json(const struct timeline *timeline, const struct sum *sum,
                   const struct replica *const *replicas, size_t count);
