/* The server's list of runs, and its page for an error. */
#include <ctype.h>

#include "exporter/base/clock.h"
#include "exporter/render/html.h"
#include "exporter/render/html_page.h"

static void write_run_link(const json_t *run, FILE *out)
{
    html(out, "<a href=\"runs/");
    for (const unsigned char *at = (const unsigned char *)json_text_at(run, "id"); *at; at++)
        fprintf(out, isascii(*at) && (isalnum(*at) || *at == '-') ? "%c" : "%%%02X", *at);
    html(out, "\">%s</a>", json_text_at(run, json_text_at(run, "name")[0] ? "name" : "id"));
}

static void write_run(const json_t *run, FILE *out)
{
    html(out, "<tr><td>");
    write_run_link(run, out);
    html(out,
         "</td><td>%s</td><td>%s</td><td class=\"n\">%s%s</td><td class=\"n\">%.0f</td>"
         "<td><code>%s</code></td></tr>\n",
         json_text_at(run, "project"), format_clock(ns_of(time_at(run, "start"))).text,
         SECONDS(json_number_at(run, "duration_s")),
         json_is_false(json_at(run, "ended")) ? " so far" : "", json_number_at(run, "replicas"),
         json_text_at(run, "id"));
}

int runs_write_html(const json_t *runs, const char *search, FILE *out)
{
    const json_t *list = json_at(runs, "runs"), *run;

    html_begin(out, "Recent runs");
    html(out,
         "<h1>Recent runs</h1><form class=\"search\"><input name=\"q\" type=\"search\" "
         "value=\"%s\" aria-label=\"Search\" placeholder=\"Name, project, run id or run URL\" "
         "autofocus><button>Search</button></form>\n",
         search);
    if (json_array_size(list) == 0) {
        html(out, "<p>%s</p>",
             search && search[0] ? "No recent run matches. For an older run, give its id or URL."
                                 : "No runs have been recorded yet.");
        return html_end(out);
    }
    html(out, "<div class=\"scroll\"><table id=\"runs\"><thead><tr><th>Run</th><th>Project</th>"
              "<th>Started</th><th class=\"n\">Time</th><th class=\"n\">Replicas</th><th>Id</th>"
              "</tr></thead><tbody>\n");
    EACH (run, list)
        write_run(run, out);
    html(out, "</tbody></table></div>");
    return html_end(out);
}

int message_write_html(const char *title, const char *message, const char *root, FILE *out)
{
    html_begin(out, title);
    html(out, "<h1>%s</h1><p>%s</p><p><a href=\"%s\">All runs</a></p>", title, message, root);
    return html_end(out);
}
