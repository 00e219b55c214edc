#include "exporter/reader/reading.h"

#include <string.h>

#include "exporter/base/caller.h"
#include "exporter/base/text.h"
#include "exporter/remote/source.h"
#include "exporter/report/compare.h"
#include "exporter/report/json.h"
#include "exporter/report/row_memory.h"
#include "exporter/report/run_list.h"
#include "exporter/store/card_box.h"
#include "exporter/store/source.h"
#include "mapping/run_id.h"

enum { URL_SIZE = 2048, MAX_SEARCH_BYTES = 253 };

int reading_open_source(const struct settings *settings, const struct serving *serving,
                        struct span_source **ret_source, struct error *error)
{
    const struct remote_access remote = {
        .url = settings->jaeger_url ?: settings->tempo_url,
        .token = settings->source_token,
        .token_file = settings->source_token_file,
        .headers = settings->headers,
        .ca_file = settings->ca_file,
        .cert_file = settings->cert_file,
        .key_file = settings->key_file,
    };
    struct store_choice stores;

    if (remote.url)
        return source_remote_new(settings->jaeger_url ? &jaeger_backend : &tempo_backend, &remote,
                                 serving != NULL, run_id_to_trace, ret_source, error);
    if (settings->store && access(settings->store, F_OK) < 0 && errno == ENOENT)
        return error_set(error, -EIO, "there is no store %s; check --store", settings->store);
    store_choice_make(settings->store, &stores);
    if (source_store_new(stores.dirs, ret_source) < 0)
        return error_no_memory(error);
    source_store_keep_cards(*ret_source, serving ? serving->cards : NULL);
    return 0;
}

int serving_init(struct serving *serving, const struct settings *settings, struct error *error)
{
    AUTO(span_source_free) struct span_source *source = NULL;
    AUTO_ARENA arena = {0};
    struct run_hits hits;
    struct error ignored; /* each page tells of it */

    *serving = (struct serving){card_box_new(), row_memory_new()};
    if (!serving->cards || !serving->rows)
        return error_no_memory(error);
    int result = reading_open_source(settings, serving, &source, error);
    if (source && !settings->jaeger_url && !settings->tempo_url)
        source->find_runs(source, &(struct run_filter){0}, 1, &arena, &hits, &ignored);
    return result;
}

void serving_done(struct serving *serving)
{
    card_box_free(serving->cards);
    row_memory_free(serving->rows);
}

int reading_list_runs(const struct settings *settings, struct span_source *source,
                      const struct list_request *request, json_t **ret_list, struct error *error)
{
    const char *words[RUN_FILTER_MAX_WORDS + 2] = {0};
    char search[MAX_SEARCH_BYTES + 1], *rest = NULL;

    snprintf(search, sizeof(search), "%s", request->search ?: "");
    for (char *space = search; (space = strpbrk(space, "\t\r\n"));)
        *space = ' ';
    TEXT_COPY(search, search);
    for (size_t i = 0; i <= RUN_FILTER_MAX_WORDS; i++)
        words[i] = strtok_r(i ? NULL : search, " ", &rest);
    if (words[RUN_FILTER_MAX_WORDS] || strlen(request->search ?: "") > MAX_SEARCH_BYTES)
        return error_set(error, -EINVAL, "a search has at most %d words and %d bytes",
                         RUN_FILTER_MAX_WORDS, MAX_SEARCH_BYTES);
    const struct list_query query = {{.words = words[0] ? words : NULL,
                                      .namespaces = settings->namespaces,
                                      .cluster = settings->cluster_name},
                                     request->limit,
                                     request->before,
                                     request->serving ? request->serving->rows : NULL,
                                     .is_for_display = true};
    return runs_list(source, &query, ret_list, error);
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
    struct run_identity typed = {0};
    char uuid[RUN_UUID_SIZE];

    if (settings->operand_count && run_id_parse(settings->operands[0], &typed, error) < 0)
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
                        const char *run_text, struct run_range range, json_t **ret_report,
                        struct error *error)
{
    AUTO_SUMMARY summary = {0};
    int result = lookup_read_run(settings, source, run_text, range, &summary, error);

    if (result < 0)
        return result;
    *ret_report = report_json(&summary);
    if (!*ret_report)
        return error_no_memory(error);
    add_links(settings, *ret_report);
    return 0;
}

int reading_add_comparison(const struct settings *settings, struct span_source *source,
                           const char *other_text, json_t *report, struct error *error)
{
    json_auto_t *other = NULL;
    int result =
        reading_make_report(settings, source, other_text, (struct run_range){0}, &other, error);

    if (result == 0)
        report_add_comparison(report, other);
    return result;
}
