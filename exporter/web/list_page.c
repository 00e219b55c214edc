#include "exporter/web/list_page.h"

#include "exporter/base/units.h"
#include "exporter/render/html.h"
#include "exporter/report/json.h"
#include "exporter/report/run_skim.h"
#include "mapping/run_id.h"

enum { RUNS_LISTED = 50, MOST_RUNS_LISTED = 1000 };

/* The run of a URL that has one of Polyaxon's paths, or of this server's under any prefix. */
static const char *run_of_url(struct exchange *exchange, const char *text)
{
    const char *path = strstr(text, "://"), *run = NULL;
    struct run_identity polyaxons;

    if (path && run_id_parse(text, &polyaxons, &exchange->error) == 0 && polyaxons.platform[0])
        return arena_text(&exchange->arena, polyaxons.id);
    const char *end = text + strcspn(text, "?#");
    while (path && (path = strstr(path + 1, "/runs/")) && path < end)
        run = path + strlen("/runs/");
    size_t length = run ? strcspn(run, "/?# \t\r\n") : 0;
    return length ? exchange_unescape(exchange, run, length) : NULL;
}

/* A uuid can only mean a run. Other text does if some run has it as its id. */
static int find_run_of_id(struct exchange *exchange, const char *text, const char **ret_run)
{
    struct run_query query = {.namespaces = exchange->settings->namespaces,
                              .cluster = exchange->settings->cluster_name};
    AUTO_SKIMMED skimmed = {0};
    struct run_identity run;
    char uuid[RUN_UUID_SIZE];

    if (run_id_parse(text, &run, &exchange->error) < 0)
        return 0;
    run_id_to_trace(run.id, query.run.bytes);
    bool is_uuid = run_id_from_uuid(run.id, uuid);
    int result =
        is_uuid ? 0 : run_skim(exchange->source, &query, SKIM_START, &skimmed, &exchange->error);
    if (is_uuid || skimmed.tenant_count)
        *ret_run = arena_text(&exchange->arena, run.id);
    return result == -EINVAL ? -EIO : result;
}

static int redirect_to(struct exchange *exchange, const char *run, const char *other)
{
    return exchange_redirect(exchange, "runs/%s%s%s", exchange_escape(exchange, run),
                             other ? "?compare=" : "", exchange_escape(exchange, other ?: ""));
}

static int read_limit(struct exchange *exchange, size_t *ret_limit)
{
    const char *text = given(exchange->request->limit);
    uint64_t limit = RUNS_LISTED;

    if (text && (units_parse_count(text, &limit) < 0 || limit < 1 || limit > MOST_RUNS_LISTED))
        return error_set(&exchange->error, -EINVAL, "\"limit\" must be from 1 to %d",
                         MOST_RUNS_LISTED);
    *ret_limit = limit;
    return 0;
}

int page_answer_list(struct exchange *exchange)
{
    const struct page_request *request = exchange->request;
    const struct html_list view = {given(request->search), given(request->limit),
                                   given(request->before), request->ticked[0]};
    struct list_request wanted = {view.search, .before = view.before, .serving = exchange->serving};
    bool is_json = exchange->page->type == PAGE_JSON;
    const char *run = view.search ? run_of_url(exchange, view.search) : NULL;
    json_auto_t *list = NULL;

    if (!is_json && request->tick_count > 2)
        return error_set(&exchange->error, -EINVAL, "tick two runs to compare, not %zu",
                         request->tick_count);
    if (!is_json && request->tick_count == 2)
        return redirect_to(exchange, request->ticked[0], request->ticked[1]);
    int result = !is_json && !run && view.search ? find_run_of_id(exchange, view.search, &run) : 0;
    if (result < 0)
        return result;
    if (!is_json && run)
        return view.ticked ? redirect_to(exchange, view.ticked, run)
                           : redirect_to(exchange, run, NULL);
    wanted.search = run ?: wanted.search;
    result = read_limit(exchange, &wanted.limit)
                 ?: reading_list_runs(exchange->settings, exchange->source, &wanted, &list,
                                      &exchange->error);
    if (result == 0 && is_json)
        report_print_json(json_incref(list), exchange->page->body);
    else if (result == 0)
        runs_write_html(list, &view, exchange->page->body);
    return result;
}
