/* The runprobe.agent.* metrics. */
#pragma once

#include "exporter/cli/recorder.h"

void health_add_metrics(struct recorder *recorder, struct arena *arena, struct metric_set *set);
