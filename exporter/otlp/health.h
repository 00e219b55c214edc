/* Appends the export layer's own metrics to a snapshot. A failure is left in the arena. */
#pragma once

#include "exporter/model/metric.h"

struct health_metric {
    const char *name, *unit, *description;
    enum metric_kind kind;
};

/* Adds a point, and the metric with its first one. `labels` is keys and values up to a NULL. */
void health_add(struct arena *arena, struct metric_set *metrics, const struct health_metric *health,
                uint64_t value, const char *const *labels);

#define HEALTH_LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
