/*
 * Spans from local stores, also while they are written. Damaged lines are skipped and counted, and
 * another user's trace gives -EPERM.
 */
#pragma once

#include "exporter/model/source.h"
#include "exporter/store/dir.h"

/* `dirs` is NULL-terminated, and is copied. A store that does not exist is empty. */
int source_store_new(const char *const *dirs, struct span_source **ret_source);
/* For one of many sources on the same stores, which then need not open every run's file. */
struct card_box;
void source_store_keep_cards(struct span_source *source, struct card_box *cards);
/* The traces of one run or, for NULL, of all: each once, by run and then by slice. */
int source_store_list(struct span_source *source, const struct trace_id *run, struct arena *arena,
                      struct store_file **ret_files, size_t *ret_count, struct error *error);
