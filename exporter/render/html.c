/* The report's page: what a reader needs first, then the other sections in order. */
#include "exporter/render/html.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/render/html_page.h"
#include "exporter/report/facts.h"

static const char *name_of(const json_t *report)
{
    return json_text_at(report, json_text_at(report, "run/name")[0] ? "run/name" : "run/id");
}

static void write_fact(const char *label, const char *value, FILE *out)
{
    if (value[0])
        html(out, "<div><dt>%s</dt><dd>%s</dd></div>", label, value);
}

static void write_link(const char *label, const char *url, FILE *out)
{
    if (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0)
        html(out, "<a href=\"%s\" rel=\"noreferrer\">%s</a>", url, label);
}

static const char *time_label(const json_t *report)
{
    if (report_is_zoomed(report))
        return "Time shown";
    if (json_is_true(json_at(report, "run/silent")))
        return "Time until it went silent";
    return json_is_false(json_at(report, "run/ended")) ? "Time so far" : "Time";
}

static void write_heading(const json_t *report, FILE *out)
{
    const char *page = json_text_at(report, "links/polyaxon");
    const json_t *attempts = json_at(report, "attempts");
    double start = time_at(report, "run/start");

    html(out, "<header><div><h1>%s</h1><code>%s</code></div><nav>", name_of(report),
         json_text_at(report, "run/id"));
    write_link("Trace in Jaeger", json_text_at(report, "links/jaeger"), out);
    write_link("Run in Polyaxon", page[0] ? page : json_text_at(report, "run/url"), out);
    html(out, "</nav></header>\n<dl class=\"facts\">");
    write_fact("Project", json_text_at(report, "run/project"), out);
    write_fact("Owner", json_text_at(report, "run/owner"), out);
    write_fact("Namespace", json_text_at(report, "run/namespace"), out);
    write_fact(report_is_zoomed(report) ? "From (UTC)" : "Started (UTC)",
               start > 0 ? format_clock(ns_of(start)).text : "", out);
    if (json_is_number(json_at(report, "run/duration_s")))
        write_fact(time_label(report), SECONDS(json_number_at(report, "run/duration_s")), out);
    if (json_number_at(report, "run/replicas") > 1)
        write_fact("Replicas", html_amount(json_number_at(report, "run/replicas"), SHOW_COUNT).text,
                   out);
    write_fact("Status", json_text_at(report, "polyaxon/status"), out);
    write_fact("End", json_ending(json_array_get(attempts, json_array_size(attempts) - 1)).text,
               out);
    write_fact("Pipeline", json_text_at(report, "polyaxon/pipeline/name"), out);
    html(out, "</dl>\n");
}

static void write_list(const json_t *texts, FILE *out)
{
    const json_t *text;

    if (json_array_size(texts) == 0)
        return;
    html(out, "<ul>");
    EACH (text, texts)
        html(out, "<li>%s</li>", json_string_value(text));
    html(out, "</ul>");
}

static void write_watched(const json_t *report, FILE *out)
{
    const json_t *watched = json_at(report, "coverage/watched"), *what;

    if (json_array_size(watched) == 0)
        return;
    html(out, "<p class=\"note\">Watched: ");
    EACH (what, watched)
        html(out, "%s%s", what_at ? ", " : "", json_string_value(what));
    html(out, ".</p>");
}

static void write_verdict(const json_t *report, FILE *out)
{
    bool healthy = json_is_true(json_at(report, "verdict/healthy"));

    if (!json_text_at(report, "verdict/summary")[0])
        return;
    html(out, "<section id=\"verdict\" class=\"%s\"><p class=\"lead\">%s</p>",
         !healthy                   ? "troubled"
         : report_is_zoomed(report) ? ""
                                    : "healthy",
         json_text_at(report, "verdict/summary"));
    write_list(json_at(report, "coverage/notes"), out);
    if (healthy)
        write_watched(report, out);
    html(out, "</section>\n");
}

static void write_cost(const json_t *finding, FILE *out)
{
    struct formatted least = html_amount(json_number_at(finding, "seconds_min"), SHOW_SECONDS),
                     most = html_amount(json_number_at(finding, "seconds_max"), SHOW_SECONDS);

    html(out, "<p class=\"cost\">");
    if (json_number_at(finding, "seconds") > 0)
        html(out, "<b>%s</b> lost", SECONDS(json_number_at(finding, "seconds")));
    if (json_number_at(finding, "seconds_max") > 0 && strcmp(least.text, most.text) != 0)
        html(out, " <span>(%s to %s)</span>", least.text, most.text);
    html(out, "</p>");
}

static void write_when_and_where(const json_t *report, const json_t *finding, FILE *out)
{
    const char *replica = json_text_at(finding, "replica"), *node = json_text_at(finding, "node");
    double start = time_at(finding, "start"), end = time_at(finding, "end"),
           span = json_number_at(report, "run/duration_s");

    node = strcmp(replica, node) == 0 ? "" : node;
    html(out, "<p class=\"note\">%s%s%s", replica, replica[0] && node[0] ? " on " : "", node);
    if (json_is_number(json_at(finding, "rank")))
        html(out, ", rank %.0f", json_number_at(finding, "rank"));
    if (start > 0 && end > 0)
        html(out, "%s%s to %s UTC", replica[0] || node[0] ? " · " : "",
             html_clock(start, span).text, html_clock(end, span).text);
    html(out, "</p>");
}

static void write_stack(const char *label, const json_t *stack, FILE *out)
{
    if (json_array_size(stack))
        html(out, "<p class=\"stack\"><span class=\"faint\">%s:</span> %s</p>", label,
             json_stack_text(stack).text);
}

static void write_finding(const json_t *report, const json_t *finding, size_t rank, FILE *out)
{
    const struct cause_style *cause =
        html_cause(json_text_at(finding, "kind")) ?: html_cause(json_text_at(finding, "cause"));

    html(out, "<article class=\"finding %s\"><header><h3>%zu. %s</h3>", cause ? cause->key : "",
         rank, json_text_at(finding, json_text_at(finding, "title")[0] ? "title" : "kind"));
    write_cost(finding, out);
    html(out, "</header>");
    write_when_and_where(report, finding, out);
    html(out, "<p>%s</p>", json_text_at(finding, "summary"));
    write_stack("Loop", json_at(finding, "stack"), out);
    write_stack("Worker", json_at(finding, "chain_end/stack"), out);
    write_list(json_at(finding, "evidence"), out);
    if (json_text_at(finding, "advice")[0])
        html(out, "<p class=\"fix\"><b>Fix</b> %s</p>", json_text_at(finding, "advice"));
    html(out, "</article>\n");
}

static void write_not_measured(const json_t *report, FILE *out)
{
    const json_t *gaps = json_at(report, "not_measured"), *gap;

    if (json_array_size(gaps) == 0)
        return;
    html(out, "<section id=\"not-measured\"><h2>Not measured</h2><ul>");
    EACH (gap, gaps)
        html(out, "<li><b>%s</b>: %s</li>", json_text_at(gap, "what"), json_text_at(gap, "why"));
    html(out, "</ul>");
    write_watched(report, out);
    html(out, "</section>\n");
}

static void write_stretch(const json_t *report, bool is_served, FILE *out)
{
    if (!report_is_zoomed(report))
        return;
    html(out, "<p id=\"stretch\"><b>Part of a run:</b> %s. %s", report_stretch_text(report).text,
         is_served ? "" : "Leave out --from and --to for all of it.");
    if (is_served)
        html(out, "<a href=\"?\">Show the whole run</a>");
    html(out, "</p>\n");
}

int report_write_served_html(const json_t *report, const struct html_view *view, FILE *out)
{
    const json_t *finding;

    html_begin(out, name_of(report));
    if (view)
        html_bar(report, view, out);
    write_stretch(report, view != NULL, out);
    write_heading(report, out);
    html_comparison(report, out);
    html_activity("New since the other run", json_at(report, "comparison/new_activity"), out);
    write_verdict(report, out);
    html_wall(report, out);
    EACH (finding, json_at(report, "findings"))
        write_finding(report, finding, finding_at + 1, out);
    if (!json_is_null(json_at(report, "verdict/lost_s")))
        html_timelines(report, out);
    html_steps(report, out);
    html_flame(report, out);
    html_chains(report, out);
    html_tables(report, out);
    html_histograms(report, out);
    html_events(report, out);
    html_activity("Activity", json_at(report, "activity"), out);
    write_not_measured(report, out);
    return html_end(out);
}

int report_write_html(const json_t *report, FILE *out)
{
    return report_write_served_html(report, NULL, out);
}
