/* OTEL_EXPORTER_OTLP_*: where one signal goes, and how. */
#pragma once

#include "exporter/base/log.h"
#include "exporter/net/http.h"
#include "exporter/otlp/reply.h"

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

/* Leaves `target` alone when the signal has no endpoint. */
int env_load_target(struct arena *arena, enum otlp_signal signal, struct otlp_target *target,
                    struct error *error);
