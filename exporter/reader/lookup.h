/* From what a user types for a run, and for a range of its time, to its spans. */
#pragma once

#include <jansson.h>

#include "exporter/config/settings.h"
#include "exporter/model/source.h"
#include "exporter/model/summary.h"

struct run_range {
    struct moment from, to;
};

/*
 * `text` is an id, a URL, ID@NAMESPACE[:CLUSTER], a name or the start of an id, tried in that
 * order, or NULL for the newest run. Fails with -EINVAL for a bad text, with -ESPIPE for a range
 * that runs backwards, with -ENOTUNIQ if several runs fit, and as run_read() does.
 */
int lookup_read_run(const struct settings *settings, struct span_source *source, const char *text,
                    struct run_range range, struct summary *summary, struct error *error);

/* After -ENOTUNIQ: a list of the runs that fit. */
int lookup_list_choices(const struct settings *settings, struct span_source *source,
                        const char *text, json_t **ret_list, struct error *error);

/* From now on, this thread's long reads show their progress if standard error is a terminal. */
void lookup_show_progress(void);
