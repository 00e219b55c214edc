/* The agent's --listen: /healthz, /readyz and /metrics, served from the caller's event loop. */
#pragma once

#include <stdbool.h>

#include "exporter/base/error.h"

struct event_base;
struct status_server;

struct status_handlers {
    bool (*ready)(void *context);
    /* Writes Prometheus text. A negative errno becomes a 500. */
    int (*metrics)(void *context, FILE *out);
    void *context;
    bool private_metrics; /* for peers on loopback alone */
};

/* `listen` is HOST:PORT, [IPV6]:PORT, or :PORT for every address. Port 0 takes a free one. */
int status_server_new(struct event_base *base, const char *listen,
                      const struct status_handlers *handlers, struct status_server **ret_server,
                      struct error *error);
/* Call before the event base is freed. */
void status_server_free(struct status_server *server);
DEFINE_AUTO(struct status_server *, status_server_free)

/* The HOST:PORT that is really bound. */
const char *status_server_address(const struct status_server *server);
