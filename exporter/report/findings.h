/* Chooses and ranks what a report opens with. */
#pragma once

#include "exporter/report/diagnosis.h"

/* At most three, worst first. */
json_t *findings_json(const struct diagnosis *diagnosis);
json_t *verdict_json(const struct diagnosis *diagnosis, const json_t *findings);
