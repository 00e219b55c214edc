/* Chooses and ranks what a report opens with. */
#pragma once

#include "exporter/rules/diagnosis.h"

/* At most three, worst first, and the sentence that sums them up. */
json_t *findings_json(const struct diagnosis *diagnosis, json_t **ret_verdict);
