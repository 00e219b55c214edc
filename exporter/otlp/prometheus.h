/* Metrics as Prometheus text, under the names that the Collector's exporter gives them. */
#pragma once

#include "exporter/model/metric.h"

/* The resource becomes target_info. Returns 0, -ENOMEM or -EIO. */
int prometheus_write(const struct metric_set *metrics, FILE *out);
