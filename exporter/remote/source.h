/* Spans from a trace backend's HTTP API. */
#pragma once

#include "exporter/base/json_split.h"
#include "exporter/model/source.h"
#include "exporter/remote/run_search.h"
#include "exporter/remote/server.h"

struct remote_source {
    struct span_source source;
    const struct remote_backend *backend;
    struct remote_server *server;
    run_trace_namer name_trace;
    void *state; /* the backend's own; zeroed at first */
};

struct trace_reading {
    const struct trace_id *run;
    int64_t slice;
    struct trace_id trace;
    char hex[2 * sizeof(struct trace_id) + 1];
    span_visitor visitor;
    void *context;
    size_t spans;
    bool is_partial; /* by the backend's own word */
};

/* A span_visitor, for a trace_reading, that counts the span and passes it on. */
int trace_reading_visit(void *context, const struct span *span);

/* What differs between trace backends. */
struct remote_backend {
    const char *api; /* for messages */
    size_t state_size;
    /* Succeeds with no span only if the backend itself says that it has no such trace. */
    int (*read_trace)(struct remote_source *remote, struct trace_reading *reading,
                      struct error *error);
    int (*search)(struct remote_source *remote, struct run_search *search, struct error *error);
    void (*state_done)(void *state); /* optional */
};

/* Starts as {0}. */
struct backend_reply {
    struct http_response http;
    struct json_part body;
    json_t *outline; /* also of an error's body, if that is JSON */
};

void backend_reply_done(struct backend_reply *reply);
#define AUTO_REPLY __attribute__((cleanup(backend_reply_done))) struct backend_reply

/* Succeeds for a JSON object that tells of no error. Never -ENOENT: any router can send a 404. */
int backend_get(const struct remote_source *remote, const char *path, struct backend_reply *reply,
                struct error *error);
/* The error for a reply that is JSON, but not the one that was asked for. */
int backend_refuse(const struct remote_source *remote, const struct backend_reply *reply,
                   struct error *error);
/* One object of the reply, by its stand-in in the outline. */
int backend_load(const struct remote_source *remote, const struct backend_reply *reply,
                 const json_t *stand_in, json_t **ret_object, struct error *error);
/* Visits the spans, which must be in the reply's member `wrapper`. */
int backend_decode(const struct remote_source *remote, const struct backend_reply *reply,
                   const char *wrapper, span_visitor visitor, void *context, struct error *error);

extern const struct remote_backend jaeger_backend, tempo_backend;

/* With `hurried`, for a page that someone waits for, it gives up on a request sooner. */
int source_remote_new(const struct remote_backend *backend, const struct remote_access *access,
                      bool hurried, run_trace_namer name_trace, struct span_source **ret_source,
                      struct error *error);
