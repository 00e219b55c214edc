/* Where windows and metrics go: the local store, and OTLP if an endpoint is set. */
#pragma once

#include "exporter/cli/settings.h"
#include "exporter/model/series.h"
#include "exporter/model/trace_plan.h"
#include "exporter/model/window.h"
#include "exporter/otlp/json_decode.h"
#include "exporter/otlp/sender.h"
#include "exporter/otlp/store.h"
#include "exporter/report/source.h"
#include "mapping/pod_table.h"

/* Starts as {0}. */
struct outputs {
    const struct settings *settings;
    /* exec sets it before outputs_open(). A store or an endpoint that fails is then only a warning.
     */
    const struct trace_id *only_run;
    /* Set by the recorder, once the probes have loaded. `pods` is NULL without a cluster. */
    const char *const *why_off;
    struct series_table *series;
    const struct pod_table *pods;

    struct otlp_config config;
    struct otlp_sender *sender;
    struct store *store;
    bool store_failing;
    struct trace_plan *plan;
    struct span_source *stored; /* the agent's store, to read; NULL for the others */
    struct trace_id *to_recall; /* runs in which an earlier agent may have left digests open */
    size_t to_recall_count;
    struct attrs resource;
    struct arena arena;
    span_visitor observe; /* optional: sees each window, and no digest */
    void *observer;
};

/* `instance` sets this process's metrics apart from the node's agent's; NULL for the agent. */
int outputs_open(struct outputs *outputs, const struct settings *settings, const char *store,
                 const char *instance, struct error *error);
/* Starts the sender's threads. */
int outputs_start(struct outputs *outputs, struct error *error);
void outputs_emit_window(void *context, struct window *window);
/* Call every second: does a short share of replaying spans, and of rebuilding and closing digests.
 */
void outputs_tick(struct outputs *outputs);
/* Waits a few seconds for what is queued, and warns of what was not delivered. */
void outputs_flush(struct outputs *outputs);
void outputs_done(struct outputs *outputs);
