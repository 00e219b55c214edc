/* The standard OTEL_* variables. docs/export.md lists them. */
#pragma once

#include "exporter/base/log.h"
#include "exporter/export/env_target.h"
#include "exporter/otlp/encode.h"

struct otlp_config {
    struct attrs resource; /* OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME */
    uint64_t metric_interval_ns;
    bool has_log_level;
    enum log_level log_level;

    struct otlp_target targets[OTLP_SIGNAL_COUNT];
    struct otlp_span_limits span_limits;
    struct otlp_metric_options metric_options;
    uint64_t span_delay_ns, max_queued_spans, max_batch_spans;
    struct arena arena;
};

/*
 * Reads the environment and the certificates that it names. A bad number or choice is logged and
 * ignored; a bad endpoint, header or certificate fails. Call otlp_config_done() in every case.
 */
int otlp_config_load(struct otlp_config *config, struct error *error);
void otlp_config_done(struct otlp_config *config);
