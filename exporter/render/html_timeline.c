/* A strip for each replica, on one time axis. A bar's height is the share of its slot lost. */
#include <math.h>
#include <string.h>

#include "exporter/render/html_page.h"
#include "exporter/report/facts.h"

enum { MAX_STRIPS = 256, MAX_ROOMY_STRIPS = 12, MAX_SLOTS = 1000, MAX_TICKS = 6 };
static const double LEAST_SHARE = 0.01;

struct axis {
    double start, slot_s, span_s, most_cores;
    size_t slots;
};

static double item_of(const json_t *numbers, size_t slot)
{
    return fmax(json_number_value(json_array_get(numbers, slot)), 0);
}

static double share_of(const json_t *replica, const struct cause_style *cause, size_t slot)
{
    double share = item_of(json_at(json_at(replica, "timeline/causes"), cause->key), slot);

    return share < LEAST_SHARE ? 0 : fmin(share, 1);
}

static double percent_of(const struct axis *axis, double slots)
{
    return 100 * slots / (double)axis->slots;
}

static bool is_observed(const json_t *replica, size_t slot)
{
    return item_of(json_at(replica, "timeline/observed"), slot) >= 0.5;
}

static void write_unobserved(const struct axis *axis, const json_t *replica, FILE *out)
{
    for (size_t first = 0, end = 0; first < axis->slots; first = ++end) {
        while (end < axis->slots && !is_observed(replica, end))
            end++;
        if (end > first)
            html(out,
                 "<rect class=\"unobserved\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"100%%\" "
                 "fill=\"url(#hatch)\"><title>Not observed</title></rect>",
                 percent_of(axis, (double)first), percent_of(axis, (double)(end - first)));
    }
}

static void write_slot(const struct axis *axis, const json_t *replica, size_t slot, FILE *out)
{
    double total = 0, top = 100;

    for (int i = 0; i < HTML_CAUSES; i++)
        total += share_of(replica, &html_causes[i], slot);
    for (const struct cause_style *cause = html_causes; cause < html_causes + HTML_CAUSES;
         cause++) {
        double share = share_of(replica, cause, slot), height = 100 * share / fmax(total, 1);
        if (share == 0)
            continue;
        top -= height;
        html(out,
             "<rect class=\"%s\" x=\"%.2f%%\" y=\"%.1f%%\" width=\"%.2f%%\" height=\"%.1f%%\">"
             "<title>%s · %s: %.0f%% lost</title></rect>",
             cause->key, percent_of(axis, (double)slot), top, percent_of(axis, 1) + 0.01, height,
             html_clock(axis->start + axis->slot_s * (double)slot, axis->span_s).text, cause->label,
             100 * share);
    }
}

static void write_cpu_line(const struct axis *axis, const json_t *replica, FILE *out)
{
    const json_t *cores = json_at(replica, "timeline/cpu");

    html(out, "<svg viewBox=\"0 0 %zu 100\" preserveAspectRatio=\"none\"><path class=\"cpu\" d=\"",
         axis->slots);
    for (size_t slot = 0; slot < axis->slots; slot++)
        if (is_observed(replica, slot))
            html(out, "%s%zu.5 %.0f", slot && is_observed(replica, slot - 1) ? "L" : "M", slot,
                 97 - 90 * item_of(cores, slot) / axis->most_cores);
    html(out, "\"/></svg>");
}

/* In words too, so that colour is never the only sign of a cause. */
static void write_loss(const json_t *replica, FILE *out)
{
    const json_t *costs = json_at(replica, "costs");
    const struct cause_style *worst = html_causes;
    double lost = json_number_at(replica, "lost_s");

    for (int i = 1; i < HTML_CAUSES; i++)
        if (json_number_at(costs, html_causes[i].key) > json_number_at(costs, worst->key))
            worst = &html_causes[i];
    html(out, "<div class=\"loss\">");
    if (lost > LEAST_SHARE * json_number_at(replica, "duration_s"))
        html(out, "<b>%s</b> <span>%s</span>", SECONDS(lost),
             json_number_at(costs, worst->key) > 0 ? worst->label : "");
    html(out, "</div>");
}

static void write_strip(const struct axis *axis, const json_t *replica, bool straggler, FILE *out)
{
    const char *name = json_text_at(replica, "name"), *node = json_text_at(replica, "node");

    html(out, "<div class=\"strip%s\"><div class=\"who\" title=\"%s %s\"><b>%s</b> <span>",
         straggler ? " straggler" : "", name, node, name);
    if (straggler)
        html(out, "<mark>straggler</mark> ");
    if (json_number_at(replica, "attempt") > 1)
        html(out, "attempt %.0f · ", json_number_at(replica, "attempt"));
    html(out, "%s</span></div><svg role=\"img\" aria-label=\"Time lost by %s\">", node, name);
    write_unobserved(axis, replica, out);
    for (size_t slot = 0; slot < axis->slots; slot++)
        write_slot(axis, replica, slot, out);
    if (axis->most_cores > 0)
        write_cpu_line(axis, replica, out);
    html(out, "</svg>");
    write_loss(replica, out);
    html(out, "</div>\n");
}

static void write_gpu_lane(const struct axis *axis, const json_t *replica, FILE *out)
{
    const json_t *shares = json_at(replica, "timeline/gpu");
    double sum = 0, count = 0;

    if (!json_is_array(shares))
        return;
    html(out,
         "<div class=\"strip gpu\"><div class=\"who\"><span>its GPUs, busy</span></div>"
         "<svg role=\"img\" aria-label=\"How busy the GPUs of %s were\">",
         json_text_at(replica, "name"));
    for (size_t slot = 0; slot < axis->slots; slot++) {
        double percent = 100 * fmin(item_of(shares, slot), 1);

        if (!json_is_number(json_array_get(shares, slot)))
            continue;
        sum += percent;
        count++;
        html(out,
             "<rect class=\"w-gpu\" x=\"%.2f%%\" y=\"%.0f%%\" width=\"%.2f%%\" height=\"100%%\">"
             "<title>%s · GPUs busy: %.0f%%</title></rect>",
             percent_of(axis, (double)slot), 100 - percent, percent_of(axis, 1) + 0.01,
             html_clock(axis->start + axis->slot_s * (double)slot, axis->span_s).text, percent);
    }
    html(out, "</svg><div class=\"loss\"><span>%.0f%% busy</span></div></div>\n",
         sum / fmax(count, 1));
}

static double tick_step(double span_s)
{
    static const double steps[] = {0.1, 0.2, 0.5, 1,   2,    5,    10,   15,    30,    60,
                                   120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200};

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        if (span_s / steps[i] <= MAX_TICKS)
            return steps[i];
    return 86400 * ceil(span_s / MAX_TICKS / 86400);
}

static void write_axis(const struct axis *axis, FILE *out)
{
    double step = tick_step(axis->span_s), first = ceil(axis->start / step) * step;

    html(out, "<div class=\"axis\"><svg>");
    for (int i = 0; i <= MAX_TICKS; i++) {
        double time = first + i * step, x = 100 * (time - axis->start) / axis->span_s;
        if (x <= 100)
            html(out,
                 "<g><line x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"4\"/>"
                 "<text x=\"%.2f%%\" y=\"16\">%s</text></g>",
                 x, x, x, html_clock(time + 0.001, axis->span_s).text);
    }
    html(out, "</svg></div>\n");
}

static bool is_drawn(const struct axis *axis, const json_t *replicas,
                     const struct cause_style *cause)
{
    const json_t *replica;

    EACH (replica, replicas)
        for (size_t slot = 0; slot < axis->slots; slot++)
            if (share_of(replica, cause, slot) > 0)
                return true;
    return false;
}

static void write_legend(const struct axis *axis, const json_t *replicas, FILE *out)
{
    html(out, "<ul class=\"legend\">");
    for (const struct cause_style *cause = html_causes; cause < html_causes + HTML_CAUSES; cause++)
        if (is_drawn(axis, replicas, cause))
            html(out, "<li><svg><rect class=\"%s\" width=\"100%%\" height=\"100%%\"/></svg>%s</li>",
                 cause->key, cause->label);
    html(out, "<li><svg><pattern id=\"hatch\" width=\"5\" height=\"5\" "
              "patternUnits=\"userSpaceOnUse\" patternTransform=\"rotate(45)\">"
              "<line x1=\"1\" x2=\"1\" y2=\"5\"/></pattern>"
              "<rect width=\"100%%\" height=\"100%%\" fill=\"url(#hatch)\"/></svg>"
              "Not observed</li>");
    if (axis->most_cores > 0)
        html(out, "<li><svg><path class=\"cpu\" d=\"M0 6h14\"/></svg>CPU use, 0 to %.3g cores</li>",
             axis->most_cores);
    html(out, "</ul>\n");
}

static double most_cores(const json_t *replicas)
{
    const json_t *replica, *cores;
    double most = 0;

    EACH (replica, replicas)
        EACH (cores, json_at(replica, "timeline/cpu"))
            most = fmax(most, json_number_value(cores));
    return most;
}

static void write_strips(const struct axis *axis, const json_t *report, FILE *out)
{
    const json_t *replica;
    size_t left_out = 0;

    EACH (replica, json_at(report, "replicas")) {
        bool straggler = report_marks_straggler(report, replica);
        if (replica_at >= MAX_STRIPS && !straggler) {
            left_out++;
            continue;
        }
        write_strip(axis, replica, straggler, out);
        write_gpu_lane(axis, replica, out);
    }
    write_axis(axis, out);
    if (left_out)
        html(out, "<p class=\"note\">%zu more replicas are in the JSON report.</p>", left_out);
}

void html_timelines(const json_t *report, FILE *out)
{
    const json_t *replicas = json_at(report, "replicas");
    bool dense = json_array_size(replicas) > MAX_ROOMY_STRIPS;
    struct axis axis = {
        .start = time_at(report, "timeline/start"),
        .slot_s = json_number_at(report, "timeline/slot_s"),
        .slots = (size_t)fmin(fmax(json_number_at(report, "timeline/slots"), 0), MAX_SLOTS),
        .most_cores = dense ? 0 : most_cores(replicas),
    };

    axis.span_s = axis.slot_s * (double)axis.slots;
    if (axis.span_s <= 0 || json_array_size(replicas) == 0)
        return;
    html(out,
         "<section id=\"timeline\" class=\"%s\"><h2>When time was lost</h2>"
         "<p class=\"note\">Each bar covers %s. A full bar means that all of it was lost.</p>",
         dense ? "dense" : "roomy", SECONDS(axis.slot_s));
    write_legend(&axis, replicas, out);
    if (dense)
        write_axis(&axis, out);
    write_strips(&axis, report, out);
    html(out, "</section>\n");
}
