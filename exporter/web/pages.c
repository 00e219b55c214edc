#include "exporter/web/pages.h"

#include <microhttpd.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/render/html.h"
#include "exporter/render/profile_files.h"
#include "exporter/report/json.h"
#include "exporter/web/list_page.h"

#define PROFILE "/profile.pb.gz"

enum { MAX_DEPTH = 16 };

static bool is_api(const struct page_request *request)
{
    return text_starts_with(request->target, "/api/");
}

static void write_refusal(const struct page_request *request, unsigned status,
                          struct html_message message, struct page *page)
{
    char clean[sizeof(struct error)], root[3 * MAX_DEPTH + 1] = "";
    size_t depth = 0;

    for (const char *at = request->target; *at && *at != '?'; at++)
        if (*at == '/' && at > request->target && depth < MAX_DEPTH)
            memcpy(root + 3 * depth++, "../", sizeof("../"));
    TEXT_COPY(clean, message.text);
    message.title = message.title ?: MHD_get_reason_phrase_for(status);
    message.text = clean;
    message.root = depth ? root : "./";
    page->status = status;
    page->type = is_api(request) ? PAGE_JSON : PAGE_HTML;
    if (page->type == PAGE_JSON)
        report_print_json(
            json_pack("{ss sO*}", "error", clean, "runs", json_object_get(message.choices, "runs")),
            page->body);
    else
        message_write_html(&message, page->body);
}

void page_refuse(const struct page_request *request, unsigned status, const char *message,
                 struct page *page)
{
    write_refusal(request, status, (struct html_message){.text = message}, page);
}

static struct html_view view_of(const struct exchange *exchange)
{
    const struct page_request *request = exchange->request;

    return (struct html_view){exchange->run, given(request->from), given(request->to),
                              given(request->compare)};
}

/* A source's errors name its directories and URLs, so only the log has them. */
static void refuse_for(struct exchange *exchange, int result)
{
    static const struct {
        int result;
        unsigned status;
        const char *title, *text; /* with no text, the error's own */
    } refusals[] = {
        {-EINVAL, MHD_HTTP_BAD_REQUEST, "That cannot be shown", NULL},
        {-ENOENT, MHD_HTTP_NOT_FOUND, "No such run",
         "No such run was recorded, or it has expired."},
        {-EDOM, MHD_HTTP_NOT_FOUND, "Nothing in that time",
         "Nothing of this run was recorded in that time. Times are in UTC."},
        {-ENOMSG, MHD_HTTP_NOT_FOUND, "No profile", NULL},
        {-ENOTUNIQ, MHD_HTTP_CONFLICT, "Which run?",
         "More than one run fits. An id that is in more than one place is chosen as "
         "ID@NAMESPACE:CLUSTER."},
        {-ENOTSUP, MHD_HTTP_UNPROCESSABLE_CONTENT, "This run cannot be read", NULL},
        {-EUCLEAN, MHD_HTTP_UNPROCESSABLE_CONTENT, "This run cannot be read", NULL},
        {-ETIMEDOUT, MHD_HTTP_GATEWAY_TIMEOUT, "No answer",
         "The trace backend did not answer in time. Try again."},
        {0, MHD_HTTP_BAD_GATEWAY, "No runs to show",
         "The runs cannot be read. The server's log says why."},
    };
    const struct html_view view = view_of(exchange);
    char text[sizeof(struct error) + 64];
    json_auto_t *choices = NULL;
    struct error ignored;
    size_t i = 0;

    while (refusals[i].result && refusals[i].result != result)
        i++;
    if (refusals[i].status >= MHD_HTTP_BAD_GATEWAY)
        log_warn("%s", exchange->error.text);
    const char *unclear = exchange->fault == FAULT_OF_OTHER ? view.compare : exchange->run;
    if (result == -ENOTUNIQ && unclear)
        lookup_list_choices(exchange->settings, exchange->source, unclear, &choices, &ignored);
    snprintf(text, sizeof(text), "%s%s",
             exchange->fault == FAULT_OF_OTHER ? "The run to compare with: " : "",
             refusals[i].text ?: exchange->error.text);
    write_refusal(exchange->request, refusals[i].status,
                  (struct html_message){refusals[i].title, text, .choices = choices,
                                        .view = exchange->fault ? &view : NULL},
                  exchange->page);
}

static int parse_moment(struct exchange *exchange, const char *name, const char *text,
                        struct moment *ret_moment)
{
    struct error why;

    if (!text || moment_parse(text, ret_moment, &why) == 0)
        return 0;
    exchange->fault = FAULT_OF_VIEW;
    return error_set(&exchange->error, -EINVAL, "\"%s\" %s", name, why.text);
}

static int make_report(struct exchange *exchange, const struct html_view *view, json_t **ret_report)
{
    struct run_range range = {0};
    struct error *error = &exchange->error;
    int result = parse_moment(exchange, "from", view->from, &range.from)
                     ?: parse_moment(exchange, "to", view->to, &range.to)
                     ?: reading_make_report(exchange->settings, exchange->source, view->run, range,
                                            ret_report, error);

    if (result == -EDOM || result == -ESPIPE)
        exchange->fault = FAULT_OF_VIEW;
    if (result == -ESPIPE)
        return error_set(error, -EINVAL, "\"to\" must be later than \"from\"");
    if (result < 0 || !view->compare || exchange->page->type == PAGE_PROFILE)
        return result;
    exchange->fault = FAULT_OF_OTHER;
    return reading_add_comparison(exchange->settings, exchange->source, view->compare, *ret_report,
                                  error);
}

static int answer_report(struct exchange *exchange)
{
    const struct html_view view = view_of(exchange);
    struct page *page = exchange->page;
    json_auto_t *report = NULL;
    int result = make_report(exchange, &view, &report);

    if (result < 0)
        return result;
    if (page->type == PAGE_JSON)
        report_print_json(json_incref(report), page->body);
    else if (page->type == PAGE_HTML)
        report_write_served_html(report, &view, page->body);
    else
        result = report_write_pprof(report, page->body);
    exchange->fault = FAULT_OF_VIEW;
    if (result == -ENODATA)
        return error_set(&exchange->error, -ENOMSG,
                         "This run has no wall account, so it has no profile.");
    return result < 0 ? error_set(&exchange->error, -EIO, "cannot write a profile") : 0;
}

/* `path` is as it was sent, so that a slash in an id is none of the path's. */
static int route(struct exchange *exchange, const char *path, const char *query)
{
    bool is_json = exchange->page->type == PAGE_JSON;
    bool is_list = strcmp(path, is_json ? "/runs" : "/") == 0;
    size_t length = strlen(path);

    if (!is_json && (strcmp(path, "/runs") == 0 || strcmp(path, "/runs/") == 0))
        return exchange_redirect(exchange, "%s%s", text_ends_with(path, "/") ? "../" : "./", query);
    if (!is_list && !text_starts_with(path, "/runs/")) {
        page_refuse(exchange->request, MHD_HTTP_NOT_FOUND, "There is no such page.",
                    exchange->page);
        return 0;
    }
    if (!is_list && text_ends_with(path, "/")) {
        const char *last = (const char *)memrchr(path, '/', length - 1) + 1;

        return exchange_redirect(exchange, "../%.*s%s", (int)strlen(last) - 1, last, query);
    }
    if (!is_list && !is_json && text_ends_with(path + strlen("/runs/"), PROFILE)) {
        exchange->page->type = PAGE_PROFILE;
        length -= strlen(PROFILE);
    }
    if (!is_list)
        exchange->run =
            exchange_unescape(exchange, path + strlen("/runs/"), length - strlen("/runs/"));
    if (reading_open_source(exchange->settings, exchange->serving, &exchange->source,
                            &exchange->error) < 0)
        return -EIO;
    return is_list ? page_answer_list(exchange) : answer_report(exchange);
}

void page_answer(const struct settings *settings, const struct serving *serving,
                 const struct page_request *request, struct page *page)
{
    struct exchange exchange = {
        .settings = settings, .serving = serving, .request = request, .page = page};
    const char *start = request->target + (is_api(request) ? strlen("/api") : 0);
    const char *query = strchrnul(start, '?');
    AUTO(free) char *path = strndup(start, query - start);

    page->status = MHD_HTTP_OK;
    page->type = is_api(request) ? PAGE_JSON : PAGE_HTML;
    int result = path ? route(&exchange, path, query) : error_no_memory(&exchange.error);
    if (result < 0)
        refuse_for(&exchange, result);
    span_source_free(exchange.source);
    arena_done(&exchange.arena);
}
