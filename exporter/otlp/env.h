/* The standard OTEL_* variables. docs/export.md lists them. */
#pragma once

#include "exporter/base/error.h"
#include "exporter/base/http.h"
#include "exporter/base/log.h"
#include "exporter/model/attrs.h"

enum otlp_signal { OTLP_TRACES, OTLP_METRICS, OTLP_SIGNAL_COUNT };

enum otlp_protocol { OTLP_HTTP_PROTOBUF, OTLP_HTTP_JSON, OTLP_GRPC };

struct otlp_header {
    const char *name; /* in lower case */
    const char *value;
};

/* Where one signal goes. */
struct otlp_target {
    bool console;
    const char *url; /* NULL when nothing is sent */
    const char *host, *port;
    bool secure;
    enum otlp_protocol protocol;
    struct otlp_header *headers;
    size_t header_count;
    bool gzip;
    uint64_t timeout_ms; /* of one attempt; 0 for none */
    struct http_tls tls;
};

struct otlp_span_limits {
    uint64_t attrs, events, links, event_attrs, link_attrs;
    uint64_t value_length; /* in characters */
};

struct otlp_metric_options {
    bool delta, exponential, exemplars;
};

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
