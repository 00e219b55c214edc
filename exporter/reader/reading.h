/* What report, runs, serve and publish share. Threads may call at once, each with its own source.
 */
#pragma once

#include <jansson.h>

#include "exporter/config/settings.h"
#include "exporter/model/source.h"
#include "exporter/reader/lookup.h"
#include "exporter/remote/polyaxon.h"

/* What a server keeps from page to page. Starts as {0}. */
struct serving {
    struct card_box *cards;
    struct row_memory *rows;
};

/* Shows a mistake in the settings now, and reads ahead what every list of a store needs. */
int serving_init(struct serving *serving, const struct settings *settings, struct error *error);
void serving_done(struct serving *serving);

/*
 * The store, Jaeger or Tempo, as the settings say. They must outlive the source. `serving` is NULL
 * for a command, which waits longer for a backend than a page may.
 */
int reading_open_source(const struct settings *settings, const struct serving *serving,
                        struct span_source **ret_source, struct error *error);

struct list_request {
    const char *search; /* words, or NULL */
    size_t limit;
    const char *before;            /* an earlier list's "next", or NULL */
    const struct serving *serving; /* or NULL */
};

/* Newest first, with verdicts. Fails with -EINVAL for a bad request. */
int reading_list_runs(const struct settings *settings, struct span_source *source,
                      const struct list_request *request, json_t **ret_list, struct error *error);

/* The report, with its "links". It finds the run, and fails, as lookup_read_run() does. */
int reading_make_report(const struct settings *settings, struct span_source *source,
                        const char *run_text, struct run_range range, json_t **ret_report,
                        struct error *error);
/* With the whole of the other run. */
int reading_add_comparison(const struct settings *settings, struct span_source *source,
                           const char *other_text, json_t *report, struct error *error);

/* The run that the command's operand names. `manner` gives all of the target but its names. */
int reading_open_polyaxon(const struct settings *settings, const json_t *report,
                          struct polyaxon_target manner, struct polyaxon **ret_polyaxon,
                          struct error *error);
