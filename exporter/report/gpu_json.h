#pragma once

#include "exporter/model/summary.h"

/* Sets the report's `gpus` and `gpu_time`, which are null where nothing was measured. */
void set_gpus(json_t *report, const struct summary *summary);
/* The same list, of one replica. */
json_t *replica_gpus_json(const struct replica *replica);
