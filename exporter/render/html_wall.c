/* Where a run's time went: a bar of classes, one of phases, and the heaviest chains. */
#include <string.h>

#include "exporter/render/html_page.h"
#include "exporter/report/facts.h"

enum { MAX_CHAINS = 12 };

static void write_bar(const json_t *wall, const char *which, const char *title, FILE *out)
{
    struct bar_part parts[MAX_BAR_PARTS];
    size_t count = wall_bar(wall, which, parts);
    double left = 0;

    if (!count || (count == 1 && strcmp(parts->name, "other") == 0))
        return;
    html(out, "<h2>%s</h2><svg class=\"wall\" role=\"img\" aria-label=\"%s\">", title, title);
    for (size_t i = 0; i < count; left += parts[i++].share)
        html(out,
             "<rect class=\"w-%s\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"100%%\"><title>%s: "
             "%s</title></rect>",
             parts[i].name, 100 * left, 100 * parts[i].share, parts[i].name,
             SECONDS(parts[i].seconds));
    html(out, "</svg><ul class=\"legend\">");
    for (size_t i = 0; i < count; i++)
        html(out,
             "<li><svg class=\"w-%s\"><rect width=\"14\" height=\"12\"/></svg><span><b>%s</b> "
             "%.0f%%, %s"
             "<span class=\"faint\">%s%s</span></span></li>",
             parts[i].name, parts[i].name, 100 * parts[i].share, SECONDS(parts[i].seconds),
             parts[i].meaning[0] ? ": " : "", parts[i].meaning);
    html(out, "</ul>");
}

void html_wall(const json_t *report, FILE *out)
{
    const json_t *wall = json_at(report, "wall");

    if (!json_is_object(wall))
        return;
    html(out, "<section id=\"wall\">");
    write_bar(wall, "by", "Where the time went", out);
    write_bar(wall, "phases", "What it was for", out);
    html(out, "</section>\n");
}

static void write_chain(const json_t *row, FILE *out)
{
    const json_t *end = json_at(row, "end");
    const char *peer = json_text_at(end, json_text_at(end, "peer_name")[0] ? "peer_name" : "peer");

    html(out,
         "<tr><td class=\"n\">%s</td><td>%s</td><td>%s</td><td class=\"code\">%s</td><td "
         "class=\"code\">%s %s %s %s %s</td></tr>",
         SECONDS(json_number_at(row, "seconds")), json_text_at(row, "class"),
         json_text_at(row, "phase"), json_stack_text(json_at(row, "stack")).text,
         json_text_at(end, "thread"), json_stack_text(json_at(end, "stack")).text,
         json_text_at(end, "library"), json_text_at(end, "call"), peer);
}

void html_chains(const json_t *report, FILE *out)
{
    const json_t *rows = json_at(report, "wall/rows"), *row;

    if (json_array_size(rows) == 0)
        return;
    html(out,
         "<section><h2>Heaviest chains</h2><p class=\"note\">Sampled: a time is right to within "
         "%s.</p>"
         "<div class=\"scroll\"><table id=\"chains\"><tr><th>Time</th><th>Class</th><th>Phase</th>"
         "<th>The loop was in</th><th>The chain ended in</th></tr>",
         SECONDS(json_number_at(report, "wall/error_s")));
    EACH (row, rows)
        if (row_at < MAX_CHAINS)
            write_chain(row, out);
    html(out, "</table></div></section>\n");
}
