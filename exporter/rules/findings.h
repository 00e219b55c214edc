/* Chooses and ranks what a report opens with. */
#pragma once

#include "exporter/rules/diagnosis.h"

/* Worst first. `ret_chief_cause` is what the first one's time was lost to: "a slow disk". */
json_t *findings_json(const struct diagnosis *diagnosis, const char **ret_chief_cause);
/* Its `rank`, its `stack`, and its last link under `end_key`. */
json_t *chain_to_json(const struct wall_key *key, const char *end_key);
