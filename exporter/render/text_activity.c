#include "exporter/render/text_activity.h"

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/base/text.h"
#include "exporter/report/activity_json.h"

enum { MAX_ITEMS = 8 };

void text_write_syscalls(const struct terminal *terminal, const json_t *syscalls)
{
    json_t *call, *count;
    const char *error;
    size_t i;

    json_array_foreach (syscalls, i, call) {
        char prefix[48], errors[256] = "";

        if (!i)
            terminal_heading(terminal, "System calls");
        json_object_foreach (json_at(call, "errors_by"), error, count)
            SAY_MORE(errors, "%s%s %.0f", errors[0] ? ", " : ": ", error, json_number_value(count));
        SAY(prefix, "  %-11.31s ", json_text_at(call, "name"));
        terminal_wrap(terminal, STYLE_PLAIN, prefix, "calls %.0f, time %s, errors %.0f%s",
                      json_number_at(call, "calls"),
                      format_duration(ns_of(json_number_at(call, "time_s"))).text,
                      json_number_at(call, "errors"), errors);
    }
}

void text_write_activity(const struct terminal *terminal, const char *title, const json_t *activity)
{
    for (int i = 0; i < ACTIVITY_LISTS; i++) {
        const struct activity_text list =
            activity_text(json_at(activity, activity_lists[i][0]), MAX_ITEMS);
        char prefix[24];

        if (!list.text[0])
            continue;
        if (title)
            terminal_heading(terminal, TAKE(title));
        SAY(prefix, "  %-11s ", activity_lists[i][1]);
        terminal_wrap(terminal, STYLE_PLAIN, prefix, "%s", list.text);
    }
    if (json_number_at(activity, "dropped") > 0)
        terminal_wrap(terminal, STYLE_DIM, "  ", "%.0f more came too fast to be named.",
                      json_number_at(activity, "dropped"));
}
