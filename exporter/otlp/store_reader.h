/* Reads the local store, also while it is written. Needs no write access. */
#pragma once

#include "exporter/otlp/json_decode.h"
#include "exporter/otlp/store_name.h"

/*
 * Visits the spans of one slice, or of STORE_RUN_TRACE, in the order written. Damaged lines are
 * skipped and counted; `ret_bad_lines` may be NULL. Fails with -ENOENT when there is no such trace,
 * and with -EPERM when it is another user's.
 * A visitor's result other than 0 is returned, and leaves `error` alone.
 */
int store_read_trace(const char *dir, const struct trace_id *run, int64_t slice,
                     span_visitor visitor, void *context, size_t *ret_bad_lines,
                     struct error *error);

/* The last written first. Free the array. A store that does not exist is empty. */
int store_list_runs(const char *dir, struct trace_id **ret_runs, size_t *ret_count,
                    struct error *error);
/* In rising order. Free the array. */
int store_list_slices(const char *dir, const struct trace_id *run, int64_t **ret_slices,
                      size_t *ret_count, struct error *error);
