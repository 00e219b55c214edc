/* How a run differs from another: the answer, where the time moved, and what else changed. */
#include <math.h>
#include <string.h>

#include "exporter/render/html_page.h"

/* A bar is what the changes were ranked by: seconds of a step, or else the share of the run. */
static void write_side(const json_t *change, const char *side, bool per_step, double most,
                       FILE *out)
{
    char key[16];

    snprintf(key, sizeof(key), "%s_s", side);
    double seconds = json_number_at(change, key);
    snprintf(key, sizeof(key), "%s_share", side);
    double share = fmin(fmax(json_number_at(change, key), 0), 1);

    html(out, "<td class=\"n\">%s", SECONDS(seconds));
    if (!per_step)
        html(out, " <span class=\"faint\">(%.0f%%)</span>", 100 * share);
    html(out,
         "</td><td class=\"meter\"><svg><rect class=\"%s\" width=\"%.1f%%\" height=\"100%%\"/>"
         "</svg></td>",
         side, 100 * (per_step ? fmin(fmax(seconds / most, 0), 1) : share));
}

static void write_changes(const json_t *comparison, FILE *out)
{
    const json_t *changes = json_at(comparison, "changes"), *change;
    bool per_step = strcmp(json_text_at(comparison, "per"), "step") == 0;
    double most = 1e-9;

    if (json_array_size(changes) == 0)
        return;
    EACH (change, changes)
        most =
            fmax(most, fmax(json_number_at(change, "this_s"), json_number_at(change, "other_s")));
    html(out,
         "<table id=\"changes\"><thead><tr><th>%s</th><th class=\"n\">This run</th>"
         "<th class=\"meter\"></th><th class=\"n\">The other</th><th class=\"meter\"></th></tr>"
         "</thead><tbody>\n",
         per_step ? "Time in each step" : "Time, and its share of the run");
    EACH (change, changes) {
        html(out, "<tr><td>%s</td>", json_text_at(change, "what"));
        write_side(change, "this", per_step, most, out);
        write_side(change, "other", per_step, most, out);
        html(out, "</tr>\n");
    }
    html(out, "</tbody></table>");
}

static void write_differences(const json_t *differences, FILE *out)
{
    const json_t *row;

    if (json_array_size(differences) == 0)
        return;
    html(out, "<table id=\"differences\"><thead><tr><th>What else differs</th><th>This run</th>"
              "<th>The other</th></tr></thead><tbody>\n");
    EACH (row, differences)
        html(out, "<tr><td>%s</td><td>%s</td><td>%s</td></tr>\n", json_text_at(row, "what"),
             json_text_at(row, "this"), json_text_at(row, "other"));
    html(out, "</tbody></table>");
}

void html_comparison(const json_t *report, FILE *out)
{
    const json_t *comparison = json_at(report, "comparison"), *note;
    double start = time_at(comparison, "run/start");

    if (!json_is_object(comparison))
        return;
    html(out,
         "<section id=\"comparison\"><p class=\"note\">Compared with %s <code>%s</code>%s%s</p>"
         "<p class=\"lead\">%s</p>",
         json_text_at(comparison, "run/name"), json_text_at(comparison, "run/id"),
         start > 0 ? ", started " : "", start > 0 ? format_clock(ns_of(start)).text : "",
         json_text_at(comparison, "summary"));
    write_changes(comparison, out);
    write_differences(json_at(comparison, "differences"), out);
    EACH (note, json_at(comparison, "coverage/notes"))
        html(out, "<p class=\"note\">The other run: %s</p>", json_string_value(note));
    html(out, "</section>\n");
}
