#include "exporter/reader/reading.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/caller.h"
#include "exporter/base/format.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/remote/source.h"
#include "exporter/report/json.h"
#include "exporter/report/run_list.h"
#include "exporter/store/source.h"
#include "mapping/run_id.h"

enum { URL_SIZE = 2048, PROGRESS_FROM_TRACES = 4 };

int reading_open_source(const struct settings *settings, struct span_source **ret_source,
                        struct error *error)
{
    const struct remote_access access = {
        .url = settings->jaeger_url ?: settings->tempo_url,
        .token = settings->source_token,
        .token_file = settings->source_token_file,
        .headers = settings->headers,
        .ca_file = settings->ca_file,
        .cert_file = settings->cert_file,
        .key_file = settings->key_file,
    };
    struct store_choice stores;

    if (access.url)
        return source_remote_new(settings->jaeger_url ? &jaeger_backend : &tempo_backend, &access,
                                 run_id_to_trace, ret_source, error);
    store_choice_make(settings->store, &stores);
    return source_store_new(stores.dirs, ret_source) < 0 ? error_no_memory(error) : 0;
}

int reading_list_runs(const struct settings *settings, struct span_source *source, size_t max,
                      struct arena *arena, struct run_outline **ret_runs, size_t *ret_count,
                      struct error *error)
{
    const struct run_query query = {.namespaces = settings->namespaces,
                                    .cluster = settings->cluster_name};

    return runs_list(source, &query, max, arena, ret_runs, ret_count, error);
}

static _Thread_local bool progress_wanted, progress_shown;

void reading_show_progress(void)
{
    progress_wanted = isatty(STDERR_FILENO);
}

static void print_progress(size_t traces_read, size_t traces_expected)
{
    if (!progress_wanted || traces_expected < PROGRESS_FROM_TRACES)
        return;
    fprintf(stderr, "\rRead %zu of %zu traces\033[K", traces_read, traces_expected);
    progress_shown = true;
}

static int read_by_id(const struct settings *settings, struct span_source *source, const char *id,
                      struct run_query *query, struct summary *summary, struct error *error)
{
    summary_done(summary);
    run_id_to_trace(id, query->run.bytes);
    query->namespaces = settings->namespaces;
    query->cluster = settings->cluster_name;
    query->on_progress = print_progress;
    int result = run_read(source, query, summary, error);
    if (TAKE_OR(progress_shown, false))
        fputs("\r\033[K", stderr);
    return result;
}

/* Once, though a command may read the run several times. */
static void announce_choice(const struct settings *settings, const char *name, const char *id,
                            uint64_t start_ns)
{
    static _Thread_local struct run_identity announced;
    uint64_t now_ns = clock_wall_ns();

    if (strcmp(announced.id, id) == 0)
        return;
    TEXT_COPY(announced.id, id);
    log_info("the newest run named %s is %s, which started %s ago%s", name, id,
             format_duration(now_ns - MIN(start_ns, now_ns)).text,
             settings->jaeger_url || settings->tempo_url
                 ? "; a search can lag by minutes, so give a newer run by its id"
                 : "");
}

/* Replaces a name in `run->id` with the id of the newest run that has it, if one does. */
static int resolve_name(const struct settings *settings, struct span_source *source,
                        struct run_identity *run, struct error *error)
{
    const struct run_filter filter = {run->id, settings->namespaces, settings->cluster_name};
    AUTO_ARENA arena = {0};
    struct run_outline newest;
    struct error why;
    int result = runs_find_newest(source, &filter, &arena, &newest, &why);

    if (result == -ENOENT)
        return 0;
    if (result < 0)
        return error_set(error, result, "cannot search for a run named %s: %s", run->id, why.text);
    announce_choice(settings, run->id, attrs_string(&newest.run, "ml.run.id"), newest.start_ns);
    TEXT_COPY(run->id, attrs_string(&newest.run, "ml.run.id"));
    return 0;
}

static int read_run(const struct settings *settings, struct span_source *source,
                    const char *run_text, uint64_t from_ns, uint64_t to_ns, struct summary *summary,
                    struct error *error)
{
    struct run_query query = {.from_ns = from_ns, .to_ns = to_ns};
    struct run_identity run;
    char uuid[RUN_UUID_SIZE];

    if (run_id_parse(run_text, &run, error) < 0)
        return -EINVAL;
    int result = -ENOENT;
    /* What may be a name is first tried as an id, without a search for its old spans. */
    if (!run_id_from_uuid(run.id, uuid)) {
        result = read_by_id(settings, source, run.id, &query, summary, error);
        if (result == -ENOENT)
            result = resolve_name(settings, source, &run, error) ?: -ENOENT;
    }
    if (result == -ENOENT) {
        source->run_id = run.id;
        result = read_by_id(settings, source, run.id, &query, summary, error);
        source->run_id = NULL;
    }
    if (result == -ENOENT && !from_ns && !to_ns)
        return error_set(error, result,
                         "no run %s in %s%s%s; `runprobe runs` lists those that are there", run.id,
                         source->name, settings->cluster_name ? " for the cluster " : "",
                         settings->cluster_name ?: "");
    /* Callers take -EINVAL to mean a bad RUN. */
    return result == -EINVAL ? -EIO : result;
}

static const char *run_field(const json_t *report, const char *key)
{
    return json_string_value(json_object_get(json_object_get(report, "run"), key)) ?: "";
}

int reading_open_polyaxon(const struct settings *settings, const json_t *report,
                          struct polyaxon_target manner, struct polyaxon **ret_polyaxon,
                          struct error *error)
{
    const struct remote_access access = {
        .url = settings->polyaxon_url,
        .token = settings->polyaxon_token,
        .token_file = settings->polyaxon_token_file,
        .ca_file = settings->polyaxon_ca_file,
    };
    struct run_identity typed;
    char uuid[RUN_UUID_SIZE];

    if (run_id_parse(settings->operands[0], &typed, error) < 0)
        return -EINVAL;
    /* What the user typed comes first: a run can move to another project after it was recorded. */
    manner.uuid = run_id_from_uuid(typed.id, uuid) ? uuid : run_field(report, "id");
    manner.owner = typed.project[0] ? typed.owner : run_field(report, "owner");
    manner.project = typed.project[0] ? typed.project : run_field(report, "project");
    return polyaxon_new(&access, &manner, ret_polyaxon, error);
}

static void link_to_jaeger(json_t *links, const char *base, const char *run_id)
{
    char hex[2 * TRACE_ID_BYTES + 1];
    uint8_t trace_id[TRACE_ID_BYTES];
    int length = strlen(base);

    while (base[length - 1] == '/')
        length--;
    run_id_to_trace(run_id, trace_id);
    hex_encode(hex, trace_id, sizeof(trace_id));
    json_object_set_new(links, "jaeger", json_sprintf("%.*s/trace/%s", length, base, hex));
}

static void add_links(const struct settings *settings, json_t *report)
{
    const char *recorded = run_field(report, "url");
    json_t *links = json_object();
    struct run_identity run = {0};
    char url[URL_SIZE];

    TEXT_COPY(run.id, run_field(report, "id"));
    TEXT_COPY(run.platform, run_field(report, "platform"));
    TEXT_COPY(run.owner, run_field(report, "owner"));
    TEXT_COPY(run.project, run_field(report, "project"));
    if (settings->jaeger_ui_url)
        link_to_jaeger(links, settings->jaeger_ui_url, run.id);
    run_url(url, sizeof(url), settings->polyaxon_url, &run);
    if (!url[0] &&
        (text_starts_with(recorded, "https://") || text_starts_with(recorded, "http://")))
        TEXT_COPY(url, recorded);
    if (url[0])
        json_object_set_new(links, "polyaxon", json_string(url));
    json_object_set_new(report, "links", links);
}

int reading_make_report(const struct settings *settings, struct span_source *source,
                        const char *run_text, uint64_t from_ns, uint64_t to_ns, json_t **ret_report,
                        struct error *error)
{
    AUTO_SUMMARY summary = {0};
    int result = read_run(settings, source, run_text, from_ns, to_ns, &summary, error);

    if (result < 0)
        return result;
    *ret_report = report_json(&summary);
    if (!*ret_report)
        return error_no_memory(error);
    add_links(settings, *ret_report);
    return 0;
}

int reading_find_start(const struct settings *settings, struct span_source *source,
                       const char *run_text, uint64_t *ret_ns, struct error *error)
{
    AUTO_SUMMARY summary = {0};
    int result = read_run(settings, source, run_text, 0, 0, &summary, error);

    *ret_ns = summary.outline.start_ns;
    return result;
}
