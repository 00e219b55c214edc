/* Writes the local store: a file a trace, an OTLP/JSON request a line. Processes may share one. */
#pragma once

#include "exporter/base/error.h"
#include "exporter/model/metric.h"
#include "exporter/store/name.h"

struct store;

/*
 * Creates `dir` if need be, and proves that it can be written. `max_bytes` becomes the store's cap;
 * with 0 the store keeps the one that it has.
 */
int store_open(const char *dir, uint64_t max_bytes, struct store **ret_store, struct error *error);
/* With no such proof, for a disk that is full: each append tries again. */
int store_new(const char *dir, uint64_t max_bytes, struct store **ret_store, struct error *error);
void store_free(struct store *store);
DEFINE_AUTO(struct store *, store_free)

/* Lists the store for its size, in case files were added or removed by hand. */
void store_recount(struct store *store);
/* How long a write waits for another writer, if not 5 s. */
void store_set_patience(struct store *store, uint64_t ns);

/* Adds a span to a slice of the run, or to RUN_TRACE. store_rank.h says what makes room. */
int store_append(struct store *store, const struct trace_id *run, int64_t slice,
                 const struct span *span, struct error *error);

/* Whether this thread, with the capabilities that it has now, may write all that is in the store.
 */
bool store_is_permitted(const struct store *store);
const char *store_path(const struct store *store);
/* True only if the trace's file is certainly gone. */
bool store_lacks(const struct store *store, const struct trace_id *run, int64_t slice);

struct store_totals {
    uint64_t bytes, max_bytes;
    /* By this writer, since it opened the store. */
    uint64_t written_bytes, evicted_bytes, evicted_run_bytes, failed_writes;
};

struct store_totals store_totals(const struct store *store);

/* Appends runprobe.agent.store.*, with start_ns left at 0. */
void store_add_health(struct store_totals totals, struct arena *arena, struct metric_set *metrics);
