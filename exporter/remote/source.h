/* Spans from a trace backend's HTTP API. */
#pragma once

#include "exporter/model/source.h"
#include "exporter/remote/server.h"

/* Gives the id of a run's trace: run_id_to_trace(). */
typedef void (*run_trace_namer)(const char *run_id, uint8_t trace_id[16]);

/* The runs that a search has seen so far. */
struct run_search {
    struct remote_server *server;
    size_t wanted;
    run_trace_namer name_trace;
    struct found_run *runs;
    size_t count;
    struct arena arena;
};

/* Counts each run once. */
int run_search_add(struct run_search *search, const char *run_id, uint64_t start_ns);

/* What differs between trace backends. */
struct remote_backend {
    const char *api;                      /* for messages */
    const char *trace_path, *trace_query; /* before and after the trace's id */
    /* Optional: true if the reply says that it leaves spans out. */
    bool (*is_partial)(const struct http_response *reply);
    int (*search)(struct run_search *search, struct error *error);
};

/* A GET that gives -ENOENT only when the backend itself, not a router, says that it has nothing. */
int backend_get(const struct remote_backend *backend, struct remote_server *server,
                const char *path, struct http_response *reply, struct error *error);

/* otlp_json_decode_spans(), with an error that names the server. */
int backend_decode(const struct remote_backend *backend, struct remote_server *server,
                   const struct http_response *reply, span_visitor visitor, void *context,
                   struct error *error);

extern const struct remote_backend jaeger_backend, tempo_backend;

int source_remote_new(const struct remote_backend *backend, const struct remote_access *access,
                      run_trace_namer name_trace, struct span_source **ret_source,
                      struct error *error);
