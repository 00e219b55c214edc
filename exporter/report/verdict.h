/* The sentence that a report opens with. */
#pragma once

#include "exporter/rules/diagnosis.h"

/* From a report that has all the rest. `chief_cause` is what its first finding was lost to. */
json_t *verdict_json(const json_t *report, const struct diagnosis *diagnosis,
                     const char *chief_cause);
/* It has no end, and its next span is long overdue. */
bool run_went_silent(const struct summary *summary, uint64_t now_ns);
