/* One attempt to deliver a request, over HTTP or gRPC. */
#pragma once

#include "exporter/export/env.h"

#define OTLP_USER_AGENT "runprobe-OTLP-Exporter-C/" RUNPROBE_VERSION

enum { OTLP_MAX_REQUEST_BYTES = 1 << 20, OTLP_MAX_REPLY_BYTES = 4 << 20 };

/* One thread sends and rests. */
struct transport {
    /* `request` is a packed Export*ServiceRequest. */
    struct outcome (*send)(struct transport *transport, const uint8_t *request, size_t size);
    /* Lets go of whatever costs while idle. May be NULL. */
    void (*rest)(struct transport *transport);
    /* From any thread: this attempt and all later ones end at once. */
    void (*cancel)(struct transport *transport);
    void (*destroy)(struct transport *transport);
};

/* NULL without memory. `target` must outlive the transport. */
struct transport *transport_http_new(const struct otlp_target *target, enum otlp_signal signal);
struct transport *transport_grpc_new(const struct otlp_target *target, enum otlp_signal signal);
