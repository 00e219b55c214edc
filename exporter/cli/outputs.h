/* Where windows and metrics go: the local store, and OTLP if an endpoint is set. */
#pragma once

#include "exporter/cli/settings.h"
#include "exporter/model/window.h"
#include "exporter/otlp/json_decode.h"
#include "exporter/otlp/sender.h"
#include "exporter/otlp/store.h"

/* Starts as {0}. */
struct outputs {
    const struct settings *settings;
    const char *const *why_off; /* set by the recorder, once the probes have loaded */
    struct otlp_config config;
    struct otlp_sender *sender;
    struct store *store;
    bool store_failing;
    struct attrs resource;
    struct arena arena;
    span_visitor observe; /* optional: sees each span too */
    void *observer;
};

/* `instance` sets this process's metrics apart from the node's agent's; NULL for the agent. */
int outputs_open(struct outputs *outputs, const struct settings *settings, const char *store,
                 const char *instance, struct error *error);
void outputs_emit_window(void *context, struct window *window);
/* Waits a few seconds for what is queued, and warns of what was not delivered. */
void outputs_flush(struct outputs *outputs);
void outputs_done(struct outputs *outputs);
