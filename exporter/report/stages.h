#pragma once

#include "exporter/model/summary.h"

/* A pipeline's steps, by role and in order. Null unless some pod stands apart from the rest. */
json_t *stages_json(const struct summary *summary, const json_t *replicas);
