/* Writes the local store: a file a trace, an OTLP/JSON request a line. Processes may share one. */
#pragma once

#include <sys/types.h>

#include "exporter/base/error.h"
#include "exporter/model/metric.h"
#include "exporter/otlp/store_name.h"

struct store;

/* Creates `dir` if need be, and proves that it can be written. */
int store_open(const char *dir, uint64_t max_bytes, struct store **ret_store, struct error *error);
/* With no such proof, for a disk that is full: each append tries again. */
int store_new(const char *dir, uint64_t max_bytes, struct store **ret_store, struct error *error);
void store_free(struct store *store);
DEFINE_AUTO(struct store *, store_free)

/* For sudo: the directories that store_open() made, and files made from now on, go to this user. */
void store_set_owner(struct store *store, uid_t uid, gid_t gid);

/*
 * Adds a span to a slice of the run, or to STORE_RUN_TRACE. To stay under the cap it removes the
 * oldest slices, then the oldest run traces. A trace that fills half the store loses its older
 * half.
 */
int store_append(struct store *store, const struct trace_id *run, int64_t slice,
                 const struct span *span, struct error *error);

/* Whether this thread, with the capabilities that it has now, may write all that is in the store.
 */
bool store_is_permitted(const struct store *store);
const char *store_path(const struct store *store);
/* True only if the trace's file is certainly gone. */
bool store_lacks(const struct store *store, const struct trace_id *run, int64_t slice);

/* By this writer, since it opened the store. */
struct store_totals {
    uint64_t written_bytes, evicted_bytes;
};

struct store_totals store_totals(const struct store *store);

/* Appends runprobe.agent.store.*, with start_ns left at 0. */
void store_add_health(const struct store *store, struct arena *arena, struct metric_set *metrics);
