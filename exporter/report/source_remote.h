/* Spans from a trace backend's HTTP API. */
#pragma once

#include "exporter/report/remote_server.h"
#include "exporter/report/source.h"

/* Gives the id of a run's trace: run_id_to_trace(). */
typedef void (*run_trace_namer)(const char *run_id, uint8_t trace_id[16]);

struct remote_backend;
extern const struct remote_backend jaeger_backend, tempo_backend;

int source_remote_new(const struct remote_backend *backend, const struct remote_access *access,
                      run_trace_namer name_trace, struct span_source **ret_source,
                      struct error *error);
