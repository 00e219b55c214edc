#include "exporter/web/pages.h"

#include <microhttpd.h>
#include <string.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/config/table.h"
#include "exporter/net/http.h"
#include "exporter/reader/reading.h"
#include "exporter/render/html.h"
#include "exporter/report/json.h"
#include "exporter/report/run_reader.h"
#include "mapping/run_id.h"

enum { RUNS_LISTED = 50, RUNS_SEARCHED = 200 };

struct exchange {
    const struct settings *settings;
    const struct page_request *request;
    struct page *page;
    struct span_source *source;
    struct error error;
};

static bool page_path_is_api(const char *path)
{
    return text_starts_with(path, "/api/");
}

void page_refuse(const struct page_request *request, unsigned status, const char *message,
                 struct page *page)
{
    char clean[sizeof(struct error)];

    TEXT_COPY(clean, message);
    page->status = status;
    page->is_json = page_path_is_api(request->path);
    if (page->is_json)
        report_print_json(json_pack("{ss}", "error", clean), page->body);
    else
        message_write_html(MHD_get_reason_phrase_for(status), clean,
                           strrchr(request->path, '/') > request->path ? "../" : "./", page->body);
}

/* A source's errors name its directories and URLs, so only the log has them. */
static void refuse_for(const struct exchange *exchange, int result)
{
    const struct page_request *request = exchange->request;

    if (result == -ENOENT) {
        page_refuse(request, MHD_HTTP_NOT_FOUND, "No such run was recorded, or none in that time.",
                    exchange->page);
    } else if (result == -EINVAL || result == -ENOTUNIQ) {
        page_refuse(request, result == -EINVAL ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_CONFLICT,
                    exchange->error.text, exchange->page);
    } else if (result == -ENOTSUP || result == -EUCLEAN) {
        page_refuse(request, MHD_HTTP_UNPROCESSABLE_CONTENT, exchange->error.text, exchange->page);
    } else {
        log_warn("%s", exchange->error.text);
        page_refuse(request, MHD_HTTP_BAD_GATEWAY,
                    "The runs cannot be read. The server's log says why.", exchange->page);
    }
}

static int parse_moment(const char *name, const char *text, struct moment *ret_moment,
                        struct error *error)
{
    struct error why;

    *ret_moment = (struct moment){0};
    if (text && text[0] && setting_parse_moment(text, ret_moment, &why) < 0)
        return error_set(error, -EINVAL, "\"%s\" %s", name, why.text);
    return 0;
}

static int find_range(struct exchange *exchange, const char *run, uint64_t *ret_from_ns,
                      uint64_t *ret_to_ns)
{
    struct error *error = &exchange->error;
    uint64_t start_ns = 0;
    struct moment from, to;

    if (parse_moment("from", exchange->request->from, &from, error) < 0 ||
        parse_moment("to", exchange->request->to, &to, error) < 0)
        return -EINVAL;
    int result =
        from.after_start || to.after_start
            ? reading_find_start(exchange->settings, exchange->source, run, &start_ns, error)
            : 0;
    *ret_from_ns = from.ns + (from.after_start ? start_ns : 0);
    *ret_to_ns = to.ns + (to.after_start ? start_ns : 0);
    if (result == 0 && *ret_to_ns && *ret_to_ns <= *ret_from_ns)
        return error_set(error, -EINVAL, "\"to\" must be later than \"from\"");
    return result;
}

static int answer_report(struct exchange *exchange, const char *run)
{
    const struct html_zoom zoom = {exchange->request->from, exchange->request->to};
    json_auto_t *report = NULL;
    uint64_t from_ns = 0, to_ns = 0;
    int result = find_range(exchange, run, &from_ns, &to_ns);

    if (result == 0)
        result = reading_make_report(exchange->settings, exchange->source, run, from_ns, to_ns,
                                     &report, &exchange->error);
    if (result == 0 && exchange->page->is_json)
        report_print_json(json_incref(report), exchange->page->body);
    else if (result == 0)
        report_write_served_html(report, &zoom, exchange->page->body);
    return result;
}

static int redirect_to(const struct run_identity *run, struct page *page)
{
    char id[3 * sizeof(run->id)];

    url_escape(id, run->id);
    snprintf(page->location, sizeof(page->location), "runs/%s", id);
    page->status = MHD_HTTP_SEE_OTHER;
    return 0;
}

static size_t keep_matches(struct run_outline *runs, size_t count, const char *search)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        if (strcasestr(attrs_string(&runs[i].run, "ml.run.id"), search) ||
            strcasestr(attrs_string(&runs[i].run, "ml.run.name"), search) ||
            strcasestr(attrs_string(&runs[i].run, "ml.run.project"), search))
            runs[kept++] = runs[i];
    return kept;
}

/* A uuid or a run's URL can only mean a run. Other text does if some run has it as its id. */
static bool names_a_run(struct exchange *exchange, const char *search, struct run_identity *run)
{
    struct run_query query = {.namespaces = exchange->settings->namespaces,
                              .cluster = exchange->settings->cluster_name};
    AUTO_SUMMARY summary = {0};
    char uuid[RUN_UUID_SIZE];

    if (run_id_parse(search, run, &exchange->error) < 0)
        return false;
    run_id_to_trace(run->id, query.run.bytes);
    return run_id_from_uuid(run->id, uuid) ||
           run_read(exchange->source, &query, &summary, &exchange->error) == 0;
}

static int answer_list(struct exchange *exchange)
{
    const char *search = exchange->request->search ?: "";
    struct page *page = exchange->page;
    AUTO_ARENA arena = {0};
    struct run_outline *runs;
    struct run_identity run;
    size_t count;

    if (!page->is_json && names_a_run(exchange, search, &run))
        return redirect_to(&run, page);
    if (reading_list_runs(exchange->settings, exchange->source,
                          search[0] ? RUNS_SEARCHED : RUNS_LISTED, &arena, &runs, &count,
                          &exchange->error) < 0)
        return -EIO;
    json_auto_t *list = runs_json(runs, keep_matches(runs, count, search));
    if (page->is_json)
        report_print_json(json_incref(list), page->body);
    else
        runs_write_html(list, search, page->body);
    return 0;
}

void page_answer(const struct settings *settings, const struct page_request *request,
                 struct page *page)
{
    struct exchange exchange = {.settings = settings, .request = request, .page = page};
    AUTO(span_source_free) struct span_source *source = NULL;
    bool is_api = page_path_is_api(request->path);
    const char *path = request->path + (is_api ? strlen("/api") : 0);
    bool is_list = strcmp(path, is_api ? "/runs" : "/") == 0;
    int result = -EIO;

    if (!is_list && !text_starts_with(path, "/runs/")) {
        page_refuse(request, MHD_HTTP_NOT_FOUND, "There is no such page.", page);
        return;
    }
    page->status = MHD_HTTP_OK;
    page->is_json = is_api;
    if (reading_open_source(settings, &source, &exchange.error) == 0) {
        exchange.source = source;
        result =
            is_list ? answer_list(&exchange) : answer_report(&exchange, path + strlen("/runs/"));
    }
    if (result < 0)
        refuse_for(&exchange, result);
}
