/* Where windows and metrics go: the local store, and OTLP if an endpoint is set. */
#pragma once

#include <pthread.h>

#include "exporter/agent/writer.h"
#include "exporter/config/settings.h"
#include "exporter/record/series.h"
#include "mapping/pod_table.h"

enum { PODS_PER_CGROUP = 4 }; /* pods are remembered for a while after their cgroups are gone */

/* Starts as {0}. */
struct outputs {
    const struct settings *settings;
    /* exec sets it before outputs_open(). A store or an endpoint that fails is then only a warning.
     */
    const struct trace_id *only_run;
    /* Set by the recorder, once the probes have loaded. `pods` is NULL without a cluster. */
    const char *why_no_frames;
    const char *const *why_off;
    struct series_table *series;
    const struct pod_table *pods;
    pthread_mutex_t pods_lock; /* held while they change */
    struct pod_identity found_pod;

    struct otlp_config config;
    struct otlp_sender *sender;
    struct store *store;
    bool store_failing;
    struct writer *writer;
    size_t lately_written;      /* windows */
    struct span_source *stored; /* the agent's store, to read; NULL for the others */
    struct attrs resource;
    struct arena arena;
    span_visitor observe; /* optional: sees each window, and no digest */
    void *observer;
};

/* `instance` sets this process's metrics apart from the node's agent's; NULL for the agent. */
int outputs_open(struct outputs *outputs, const struct settings *settings, const char *store,
                 const char *instance, struct error *error);
/* Starts the threads of the sender and the writer. */
int outputs_start(struct outputs *outputs, struct error *error);
void outputs_emit_window(void *context, struct window *window);
/* For a span of the pod's run. It has its span id. NULL without memory. */
struct letter *outputs_new_letter(const struct pod_identity *pod);
void outputs_post(struct outputs *outputs, struct letter *letter);
/* Gives the series the exemplars of the windows that have been written. */
void outputs_note_written(struct outputs *outputs);
/* Waits for the store, then a few seconds for the receiver, and warns of what was not delivered. */
void outputs_flush(struct outputs *outputs);
void outputs_done(struct outputs *outputs);
