/* How long single waits took: histograms, and the worst events with their stacks. */
#include <math.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/render/html_page.h"

enum { MAX_EVENTS = 40 };

static struct formatted bound_of(const json_t *bounds, size_t bucket)
{
    const json_t *bound = json_array_get(bounds, bucket);

    return bound ? html_amount(json_number_value(bound), SHOW_SECONDS)
                 : (struct formatted){"any length"};
}

static struct formatted quantile_of(const json_t *bounds, const json_t *counts, double rank)
{
    const json_t *count;

    EACH (count, counts)
        if ((rank -= json_number_value(count)) <= 0)
            return bound_of(bounds, count_at);
    return bound_of(bounds, SIZE_MAX);
}

/* Heights are logarithmic, or the few long waits that matter would not show. */
static void write_bars(const json_t *bounds, const json_t *counts, double most, FILE *out)
{
    double width = 100 / (double)json_array_size(counts);
    const json_t *count;

    EACH (count, counts) {
        double number = json_number_value(count), height = 56 * log1p(number) / log1p(most);
        if (number > 0)
            html(out,
                 "<rect x=\"%.2f%%\" y=\"%.1f\" width=\"%.2f%%\" height=\"%.1f\">"
                 "<title>%s of up to %s</title></rect>",
                 width * (double)count_at, 58 - height, width * 0.85, height,
                 html_amount(number, SHOW_COUNT).text, bound_of(bounds, count_at).text);
    }
}

/* Each bucket ends at twice the one before. */
static void write_scale(const json_t *bounds, size_t buckets, FILE *out)
{
    static const struct {
        double seconds;
        const char *label;
    } ticks[] = {{1e-5, "10 us"}, {1e-3, "1 ms"}, {0.1, "100 ms"}, {10, "10 s"}};
    double first = json_number_value(json_array_get(bounds, 0));

    html(out, "<line x2=\"100%%\" y1=\"58.5\" y2=\"58.5\"/>");
    for (size_t i = 0; first > 0 && i < ARRAY_SIZE(ticks); i++) {
        double x = 100 * (log2(ticks[i].seconds / first) + 1) / (double)buckets;
        html(out,
             "<line x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"58\" y2=\"62\"/>"
             "<text x=\"%.2f%%\" y=\"74\">%s</text>",
             x, x, x, ticks[i].label);
    }
}

static void write_histogram(const char *title, const char *label, const json_t *bounds,
                            const json_t *counts, FILE *out)
{
    const json_t *count;
    double total = 0, most = 0;

    EACH (count, counts) {
        total += json_number_value(count);
        most = fmax(most, json_number_value(count));
    }
    if (total <= 0)
        return;
    html(out,
         "<figure><figcaption><b>%s: %s</b><span>%s in all · half ≤ %s · 99%% ≤ %s</span>"
         "</figcaption><svg role=\"img\" aria-label=\"Histogram\">",
         title, label, html_amount(total, SHOW_COUNT).text,
         quantile_of(bounds, counts, total / 2).text,
         quantile_of(bounds, counts, total * 0.99).text);
    write_bars(bounds, counts, most, out);
    write_scale(bounds, json_array_size(counts), out);
    html(out, "</svg></figure>\n");
}

void html_histograms(const json_t *report, FILE *out)
{
    static const char *const kinds[][2] = {
        {"offcpu", "Waits"},      {"dns", "DNS queries"},    {"read", "Disk reads"},
        {"write", "Disk writes"}, {"flush", "Disk flushes"}, {"syscall", "System calls"},
    };
    const json_t *all = json_at(report, "histograms"), *counts;
    const char *label;
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        count += json_object_size(json_at(all, kinds[i][0]));
    if (count == 0)
        return;
    html(out, "<section id=\"histograms\"><h2>Latency</h2><p class=\"note\">How many waits took "
              "how long. Both scales are logarithmic.</p><div class=\"charts\">");
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        json_t *labels = json_object_get(all, kinds[i][0]);
        json_object_foreach (labels, label, counts)
            write_histogram(kinds[i][1], label, json_at(all, "bounds_s"), counts, out);
    }
    html(out, "</div></section>\n");
}

static const char *short_name(const char *name)
{
    return text_starts_with(name, "runprobe.") ? name + strlen("runprobe.") : name;
}

static void write_stack(const char *title, const char *stack, FILE *out)
{
    char frames[4096], *end;

    if (!stack[0])
        return;
    TEXT_COPY(frames, stack);
    html(out, "<h4>%s, innermost first</h4><ol class=\"stack\">", title);
    for (char *frame = frames; frame; frame = end ? end + 3 : NULL) {
        if ((end = strstr(frame, " < ")))
            *end = '\0';
        html(out, "<li>%s</li>", frame);
    }
    html(out, "</ol>");
}

static void write_attribute(const char *key, const json_t *value, FILE *out)
{
    html(out, "<div><dt>%s</dt><dd>", short_name(key));
    if (json_is_number(value) && text_ends_with(key, "_s"))
        html(out, "%s", SECONDS(json_number_value(value)));
    else if (json_is_number(value))
        html(out, "%.15g", json_number_value(value));
    else if (json_is_boolean(value))
        html(out, "%s", json_is_true(value) ? "yes" : "no");
    else
        html(out, "%s", json_string_value(value));
    html(out, "</dd></div>");
}

static void write_event_summary(const json_t *event, double span_s, FILE *out)
{
    static const char *const details[][2] = {
        {"thread.name", "in"},   {"runprobe.holder.name", "behind"}, {"dns.question.name", "for"},
        {"system.device", "on"}, {"system.filesystem.type", "on"},   {"network.peer.address", "to"},
    };
    const json_t *attributes = json_at(event, "attributes");
    double seconds = json_number_at(attributes, "runprobe.duration_s"),
           time = time_at(event, "time");

    html(out, "<summary><b>%s</b><span>%s", seconds > 0 ? SECONDS(seconds) : "",
         short_name(json_text_at(event, "name")));
    for (size_t i = 0; i < ARRAY_SIZE(details); i++)
        if (json_text_at(attributes, details[i][0])[0])
            html(out, " %s <code>%s</code>", details[i][1],
                 json_text_at(attributes, details[i][0]));
    html(out, "</span><span class=\"note\">%s %s</span></summary>", json_text_at(event, "replica"),
         time > 0 ? html_clock(time, span_s).text : "");
}

static void write_event(const json_t *event, double span_s, FILE *out)
{
    json_t *attributes = json_object_get(event, "attributes");
    const json_t *value;
    const char *key;

    html(out, "<details class=\"event\">");
    write_event_summary(event, span_s, out);
    html(out, "<div><dl class=\"facts\">");
    json_object_foreach (attributes, key, value)
        if (!text_starts_with(key, "runprobe.stack.") && strcmp(key, "ml.run.id") != 0)
            write_attribute(key, value, out);
    html(out, "</dl>");
    write_stack("Kernel stack", json_text_at(attributes, "runprobe.stack.kernel"), out);
    write_stack("User stack", json_text_at(attributes, "runprobe.stack.user"), out);
    html(out, "</div></details>\n");
}

void html_events(const json_t *report, FILE *out)
{
    const json_t *events = json_at(report, "worst_events"), *event;

    if (json_array_size(events) == 0)
        return;
    html(out, "<section id=\"events\"><h2>Worst events</h2><p class=\"note\">Examples, not totals. "
              "Open one for its details and stacks.</p>");
    EACH (event, events)
        if (event_at < MAX_EVENTS)
            write_event(event, json_number_at(report, "run/duration_s"), out);
    if (json_array_size(events) > MAX_EVENTS)
        html(out, "<p class=\"note\">%zu more are in the JSON report.</p>",
             json_array_size(events) - MAX_EVENTS);
    html(out, "</section>\n");
}
