/* The wall account in a report. Each is null where it was not measured. */
#pragma once

#include "exporter/rules/diagnosis.h"

json_t *replica_wall_json(const struct replica *replica, bool with_rows);
/* Of the replica that the others waited for, in each stage. */
void set_wall_and_steps(json_t *report, const struct diagnosis *diagnosis, const int *stage_of);
