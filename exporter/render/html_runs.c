/* What only the server shows: the list of runs, the bar above a report, and a page for an error. */
#include <ctype.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/render/html.h"
#include "exporter/render/html_page.h"
#include "exporter/render/run_words.h"

static void write_url_part(const char *text, FILE *out)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(out, isascii(*at) && (isalnum(*at) || *at == '-') ? "%c" : "%%%02X", *at);
}

/* Names and values in turn. A value that is NULL is left out. */
static void write_query(const char *const *fields, FILE *out)
{
    for (const char *joint = "?"; fields[0]; fields += 2) {
        if (!fields[1])
            continue;
        html(out, "%s%s=", TAKE_OR(joint, "&"), fields[0]);
        write_url_part(fields[1], out);
    }
}

#define WRITE_QUERY(out, ...) write_query((const char *const[]){__VA_ARGS__, NULL}, out)

static void write_hidden(const char *name, const char *value, FILE *out)
{
    if (value)
        html(out, "<input type=\"hidden\" name=\"%s\" value=\"%s\">", name, value);
}

static void write_run_path(const char *root, const char *run, FILE *out)
{
    html(out, "%sruns/", root);
    write_url_part(run, out);
}

static void write_verdict(const json_t *run, FILE *out)
{
    const json_t *verdict = json_at(run, "verdict");
    bool is_well =
        json_is_true(json_at(verdict, "healthy")) && !json_is_true(json_at(run, "silent"));
    const char *tone = is_well                            ? "healthy"
                       : json_text_at(verdict, "kind")[0] ? "troubled"
                                                          : "faint";

    html(out, "<td class=\"verdict %s\" title=\"%s\">%s</td>", tone,
         json_text_at(verdict, "summary"), run_verdict_words(run).text);
}

/* With no `view`, it is a row to choose from, which has only its link. */
static void write_run(const json_t *run, const char *root, const struct html_list *view, FILE *out)
{
    const char *locator = json_text_at(run, "locator"), *id = json_text_at(run, "id");
    const char *name = json_text_at(run, "name"), *project = json_text_at(run, "project");
    const char *state = view ? run_state_word(run) : "";

    html(out, "<tr><td class=\"tick\">");
    if (view && !(view->ticked && strcmp(view->ticked, locator) == 0))
        html(out, "<input type=\"checkbox\" name=\"run\" value=\"%s\" aria-label=\"Compare %s\">",
             locator, name[0] ? name : id);
    html(out, "</td><td class=\"run\"><a href=\"");
    write_run_path(root, locator, out);
    html(out, "\">%s</a> <span class=\"faint\">%s</span><code>%s</code></td>",
         name[0] ? name : locator, project, name[0] ? locator : "");
    if (view)
        write_verdict(run, out);
    html(out, "<td>%s</td>", format_clock(ns_of(time_at(run, "start"))).text);
    if (view) {
        html(out, "<td class=\"n\">");
        if (state[0])
            html(out, "<span class=\"state %s\">%s</span> ", state, state);
        html(out, "%s</td>", SECONDS(json_number_at(run, "duration_s")));
    }
    html(out, "<td class=\"n replicas\">%.0f</td></tr>\n", json_number_at(run, "replicas"));
}

static void write_table(const json_t *list, const char *root, const struct html_list *view,
                        FILE *out)
{
    const json_t *run;

    html(out, "<table id=\"runs\"><thead><tr><th class=\"tick\"></th><th>Run</th>");
    html(out,
         view ? "<th>Verdict</th><th>Started</th><th class=\"n\">Time</th>" : "<th>Started</th>");
    html(out, "<th class=\"n\">Replicas</th></tr></thead><tbody>\n");
    EACH (run, json_at(list, "runs"))
        write_run(run, root, view, out);
    html(out, "</tbody></table>");
}

static void write_page_link(const struct html_list *view, const char *before, const char *words,
                            FILE *out)
{
    html(out, "<a href=\"./");
    WRITE_QUERY(out, "q", view->search, "limit", view->limit, "before", before, "run",
                view->ticked);
    html(out, "\">%s</a>", words);
}

/* A run that was ticked alone is kept, so that its partner can be on any page. */
static void write_choice(const json_t *list, const struct html_list *view, FILE *out)
{
    html(out, "<form id=\"choice\" action=\"./\"><p><button>Compare</button> ");
    if (view->ticked)
        html(out,
             "<label><input type=\"checkbox\" name=\"run\" value=\"%s\" checked> <code>%s</code> "
             "with the run that you tick.</label>",
             view->ticked, view->ticked);
    else
        html(out,
             "<span class=\"note\">Tick two runs, or one and then search for the other.</span>");
    html(out, "</p>");
    write_table(list, "", view, out);
    write_hidden("q", view->search, out);
    write_hidden("limit", view->limit, out);
    write_hidden("before", view->before, out);
    html(out, "</form>");
}

int runs_write_html(const json_t *list, const struct html_list *view, FILE *out)
{
    html_begin(out, "Runs");
    html(out,
         "<h1>Runs</h1><form class=\"search\" action=\"./\"><input name=\"q\" type=\"search\" "
         "value=\"%s\" aria-label=\"Search\" placeholder=\"Name, project, run id or run URL\" "
         "autofocus><button>Search</button>",
         view->search);
    write_hidden("limit", view->limit, out);
    write_hidden("run", view->ticked, out);
    html(out, "</form>\n");
    if (json_array_size(json_at(list, "runs")))
        write_choice(list, view, out);
    else
        html(out, "<p>%s</p>",
             view->before   ? "There are no older runs."
             : view->search ? "No run matches."
                            : "No runs have been recorded yet.");
    if (json_is_true(json_at(list, "partial")))
        html(out, "<p class=\"note\">The backend has more than one search can reach. A run is "
                  "always found by its id.</p>");
    html(out, "<nav class=\"pages\">");
    if (view->before)
        write_page_link(view, NULL, "← Newest", out);
    if (json_at(list, "next"))
        write_page_link(view, json_text_at(list, "next"), "Older →", out);
    html(out, "</nav>");
    return html_end(out);
}

static void write_fields(const struct html_view *view, const json_t *report, FILE *out)
{
    double start = time_at(report, "run/start"), end = time_at(report, "run/end");

    html(out,
         "<label>From <input name=\"from\" value=\"%s\" placeholder=\"%s\"></label>"
         "<label>to <input name=\"to\" value=\"%s\" placeholder=\"%s\"></label>"
         "<label>Compare with <input name=\"compare\" value=\"%s\" placeholder=\"id or name\">"
         "</label><button>Show</button></form>\n",
         view->from, report ? html_clock(start, end - start).text : "0", view->to,
         report ? html_clock(end, end - start).text : "10 min", view->compare);
}

void html_bar(const json_t *report, const struct html_view *view, FILE *out)
{
    const char *id = json_text_at(report, "run/id");

    html(out, "<form class=\"bar\"><nav><a href=\"../\">← All runs</a>");
    if (json_is_object(json_at(report, "wall"))) {
        html(out, "<a href=\"");
        /* A name may mean a newer run by the time of the click. */
        write_run_path("../", text_starts_with(view->run, id) ? view->run : id, out);
        html(out, "/profile.pb.gz");
        WRITE_QUERY(out, "from", view->from, "to", view->to);
        html(out, "\" title=\"Wall time, for go tool pprof\">Download profile</a>");
    }
    html(out, "</nav>");
    write_fields(view, report, out);
}

int message_write_html(const struct html_message *message, FILE *out)
{
    html_begin(out, message->title);
    html(out, "<h1>%s</h1><p>%s</p>", message->title, message->text);
    if (json_array_size(json_at(message->choices, "runs")))
        write_table(message->choices, message->root, NULL, out);
    if (message->view) {
        html(out, "<form class=\"bar retry\" action=\"");
        write_run_path(message->root, message->view->run, out);
        html(out, "\">");
        write_fields(message->view, NULL, out);
    }
    html(out, "<nav class=\"pages\"><a href=\"%s\">← All runs</a>", message->root);
    if (message->view) {
        html(out, "<a href=\"");
        write_run_path(message->root, message->view->run, out);
        html(out, "\">Show the whole run</a>");
    }
    html(out, "</nav>");
    return html_end(out);
}
