/* How long a step took over the run, on the timeline's axis. */
#include <math.h>

#include "exporter/render/html_page.h"
#include "exporter/report/facts.h"

static void write_bars(const json_t *report, const json_t *means, double most_s, FILE *out)
{
    double start = time_at(report, "timeline/start");
    double slot_s = json_number_at(report, "timeline/slot_s");
    double slots = (double)json_array_size(means);
    double slower_from = json_is_object(json_at(report, "steps/slowdown"))
                             ? (time_at(report, "steps/slowdown/at") - start) / slot_s - 0.5
                             : INFINITY;
    const json_t *mean;

    html(out, "<svg class=\"steps\" role=\"img\" aria-label=\"Step time over the run\">");
    EACH (mean, means) {
        double at = (double)mean_at, height = 100 * json_number_value(mean) / most_s;

        if (height > 0)
            html(out,
                 "<rect class=\"%s\" x=\"%.2f%%\" y=\"%.1f%%\" width=\"%.2f%%\" height=\"%.1f%%\">"
                 "<title>%s: %s a step</title></rect>",
                 at >= slower_from ? "slower" : "steady", 100 * at / slots, 100 - height,
                 85 / slots, height, html_clock(start + slot_s * at, slot_s * slots).text,
                 SECONDS(json_number_value(mean)));
    }
    html(out, "</svg><p class=\"note\">Mean step time from %s to %s. The tallest bar is %s.</p>",
         html_clock(start, slot_s * slots).text,
         html_clock(start + slot_s * slots, slot_s * slots).text, SECONDS(most_s));
}

void html_steps(const json_t *report, FILE *out)
{
    const json_t *means = json_at(report, "steps/over_time_s");
    struct steps_words words = steps_words(report);

    if (!words.summary[0])
        return;
    html(out, "<section id=\"steps\"><h2>Steps</h2><p>%s <b>%s</b></p>", words.summary,
         words.slowdown);
    if (json_largest(means) > 0)
        write_bars(report, means, json_largest(means), out);
    html(out, "</section>\n");
}
