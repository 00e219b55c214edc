/* The sentence that a report opens with. */
#pragma once

#include "exporter/rules/diagnosis.h"

/* From a report that has all the rest. `chief_cause` is what its first finding was lost to. */
json_t *verdict_json(const json_t *report, const struct diagnosis *diagnosis,
                     const char *chief_cause);
