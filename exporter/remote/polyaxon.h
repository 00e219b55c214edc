/*
 * One run in Polyaxon. It is read, and written by two routes alone: others can
 * change a run's status, wipe its outputs or delete its files.
 */
#pragma once

#include <jansson.h>

#include "exporter/remote/server.h"

#define POLYAXON_HTML_DIR "runprobe"
#define POLYAXON_HTML_NAME "report.html"
#define POLYAXON_HTML_PATH POLYAXON_HTML_DIR "/" POLYAXON_HTML_NAME

struct polyaxon_target {
    const char *owner, *project, *uuid;
    bool only_to_find; /* for polyaxon_find_run(), which needs no owner and project */
    bool hurried;      /* one short attempt, where the answer is optional */
    FILE *dry_run;     /* when set, writes are printed there instead of sent */
};

struct polyaxon;

/* Refuses names that are not plain path segments, since workloads choose them. */
int polyaxon_new(const struct remote_access *access, const struct polyaxon_target *target,
                 struct polyaxon **ret_polyaxon, struct error *error);
void polyaxon_free(struct polyaxon *polyaxon);
DEFINE_AUTO(struct polyaxon *, polyaxon_free)

/* Adds the run's status and pipeline to `report`, and learns where the run's files are. */
int polyaxon_read_run(struct polyaxon *polyaxon, json_t *report, struct error *error);

/*
 * Fails with -ENOENT if there is no such run. Only Community Edition can tell by a uuid alone: with
 * another, that succeeds and learns nothing.
 */
int polyaxon_find_run(struct polyaxon *polyaxon, struct error *error);

/* Where Polyaxon put the run's pods, once it was read or found; else NULL. */
const char *polyaxon_run_namespace(const struct polyaxon *polyaxon);

/* Replaces POLYAXON_HTML_PATH among the run's files. */
int polyaxon_upload_html(struct polyaxon *polyaxon, const char *html, struct error *error);

/* Sets the lineage artifact that holds the diagnosis, and one for the HTML if it was uploaded. */
int polyaxon_attach(struct polyaxon *polyaxon, const json_t *report, bool partial,
                    struct error *error);
