/* What report, runs, serve and publish share. Threads may call at once, each with its own source.
 */
#pragma once

#include <jansson.h>

#include "exporter/config/settings.h"
#include "exporter/model/source.h"
#include "exporter/model/summary.h"
#include "exporter/remote/polyaxon.h"

/* The store, Jaeger or Tempo, as the settings say. They must outlive the source. */
int reading_open_source(const struct settings *settings, struct span_source **ret_source,
                        struct error *error);

/* Newest first. */
int reading_list_runs(const struct settings *settings, struct span_source *source, size_t max,
                      struct arena *arena, struct run_outline **ret_runs, size_t *ret_count,
                      struct error *error);

/*
 * The report, with its "links", on a run as a user names it. Times are since the Unix epoch, or 0.
 * Fails with -EINVAL if `run_text` is no id, and with -ENOENT and -ENOTUNIQ as run_read() does.
 */
int reading_make_report(const struct settings *settings, struct span_source *source,
                        const char *run_text, uint64_t from_ns, uint64_t to_ns, json_t **ret_report,
                        struct error *error);

/* When the run's first span starts. Fails as reading_make_report() does. */
int reading_find_start(const struct settings *settings, struct span_source *source,
                       const char *run_text, uint64_t *ret_ns, struct error *error);

/* The run that the command's operand names. `manner` gives all of the target but its names. */
int reading_open_polyaxon(const struct settings *settings, const json_t *report,
                          struct polyaxon_target manner, struct polyaxon **ret_polyaxon,
                          struct error *error);

/* From now on, this thread's long reads show their progress if standard error is a terminal. */
void reading_show_progress(void);
