#include "exporter/report/facts.h"

#include <math.h>
#include <time.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/text.h"
#include "exporter/rules/diagnosis.h"

double time_at(const json_t *object, const char *path)
{
    struct tm parts = {0};
    const char *rest = strptime(json_text_at(object, path), "%Y-%m-%dT%H:%M:%S", &parts);

    return rest ? (double)timegm(&parts) + (*rest == '.' ? strtod(rest, NULL) : 0) : 0;
}

enum { NAMED_FRAMES = 4 };

bool report_is_zoomed(const json_t *report)
{
    return json_is_object(json_at(report, "zoom"));
}

struct stretch_text report_stretch_text(const json_t *report)
{
    const struct formatted start = format_clock(ns_of(time_at(report, "zoom/start"))),
                           end = format_clock(ns_of(time_at(report, "zoom/end")));
    size_t date = strlen("2031-05-04 ");
    struct stretch_text out;

    snprintf(out.text, sizeof(out.text), "%s to %s UTC", start.text,
             end.text + (strncmp(start.text, end.text, date) == 0 ? date : 0));
    return out;
}

double report_running_s(const json_t *report)
{
    double seconds = 0;
    json_t *attempt;
    size_t i;

    json_array_foreach (json_at(report, "attempts"), i, attempt)
        seconds += json_number_at(attempt, "duration_s");
    return seconds;
}

double report_lost_to_s(const json_t *report, enum cause cause)
{
    double sum = 0;
    json_t *replica;
    size_t i;

    for (int stage = 1, found = true; found; stage++) {
        double worst = 0;

        found = false;
        json_array_foreach (json_at(report, "replicas"), i, replica) {
            if (json_number_at(replica, "stage") != stage)
                continue;
            worst = fmax(worst, json_number_at(json_at(replica, "costs"), cause_names[cause]));
            found = true;
        }
        sum += worst;
    }
    return sum;
}

bool report_marks_straggler(const json_t *report, const json_t *replica)
{
    double held_s = json_number_at(replica, "straggler_s");
    json_t *finding;
    size_t i;

    json_array_foreach (json_at(report, "findings"), i, finding)
        if (held_s > 0 && strcmp(json_text_at(finding, "kind"), "straggler") == 0)
            return strcmp(json_text_at(finding, "replica"), json_text_at(replica, "name")) == 0 ||
                   held_s >= STRAGGLER_LARGE_PART * json_number_at(finding, "seconds");
    return false;
}

struct ending json_ending(const json_t *attempt)
{
    enum { STATUS_OF_SIGNAL = 128 };
    const char *reason = json_text_at(attempt, "end_reason");
    json_int_t status = json_integer_value(json_at(attempt, "exit_code"));
    const char *signal = status > STATUS_OF_SIGNAL && status <= UINT8_MAX
                             ? sigabbrev_np((int)status - STATUS_OF_SIGNAL)
                             : NULL;
    struct ending ending;

    snprintf(ending.text, sizeof(ending.text), status ? "%.64s (status %lld%s%s)" : "%.64s", reason,
             status, signal ? ", SIG" : "", signal ?: "");
    return ending;
}

static int larger_first(const void *left, const void *right)
{
    const struct bar_part *a = left, *b = right;

    return COMPARE(b->seconds, a->seconds) ?: strcmp(a->name, b->name);
}

size_t wall_bar(const json_t *wall, const char *which, struct bar_part parts[MAX_BAR_PARTS])
{
    double observed_s = json_number_at(wall, "observed_s");
    size_t count = 0;
    const char *key;
    json_t *value;

    json_object_foreach (json_at(wall, which), key, value) {
        struct bar_part part = {.seconds = json_number_value(value)};

        if (count == MAX_BAR_PARTS || observed_s <= 0 || part.seconds < 0.005 * observed_s ||
            !text_ends_with(key, "_s"))
            continue;
        text_clean(part.name, sizeof(part.name), key, strlen(key) - strlen("_s"));
        part.meaning =
            wall_class_meanings[index_of_name(wall_class_names, WALL_CLASSES, part.name)];
        part.share = fmin(part.seconds / observed_s, 1);
        parts[count++] = part;
    }
    qsort(parts, count, sizeof(*parts), larger_first);
    return count;
}

static struct frame_text json_frame_text(const json_t *frame)
{
    return frame_text(json_text_at(frame, "function"), json_text_at(frame, "file"),
                      (int)json_integer_value(json_at(frame, "line")));
}

struct stack_text json_stack_text(const json_t *stack)
{
    struct stack_text out = {""};
    size_t used = 0, own = 0, i;
    const json_t *entry = NULL;
    json_t *frame;

    json_array_foreach (stack, i, frame) {
        if (json_is_true(json_at(frame, "library")))
            entry = used ? entry : frame;
        else if (own++ < NAMED_FRAMES && used < sizeof(out.text))
            used += snprintf(out.text + used, sizeof(out.text) - used, "%s%s",
                             used ? ", from " : "", json_frame_text(frame).text);
    }
    entry = used ? entry : json_array_get(stack, 0);
    if (entry && used < sizeof(out.text))
        snprintf(out.text + used, sizeof(out.text) - used, "%s%s", used ? "; inside " : "",
                 json_frame_text(entry).text);
    return out;
}

size_t json_rank_by(const json_t *items, size_t index, const char *key, int sign, size_t most)
{
    double own = sign * json_number_at(json_array_get(items, index), key);
    size_t rank = 0;

    for (size_t i = 0; i < json_array_size(items) && rank < most; i++) {
        double other = sign * json_number_at(json_array_get(items, i), key);
        rank += other > own || (other == own && i < index);
    }
    return rank;
}
