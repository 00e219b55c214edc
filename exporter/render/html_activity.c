#include "exporter/render/html_page.h"
#include "exporter/report/activity_json.h"

void html_activity(const char *title, const json_t *activity, FILE *out)
{
    for (int i = 0; i < ACTIVITY_LISTS; i++) {
        const struct activity_text list =
            activity_text(json_at(activity, activity_lists[i][0]), SIZE_MAX);

        if (!list.text[0])
            continue;
        if (title)
            html(out, "<section class=\"activity\"><h2>%s</h2>", TAKE(title));
        html(out, "<p><b>%s:</b> %s</p>", activity_lists[i][1], list.text);
    }
    if (title)
        return;
    if (json_number_at(activity, "dropped") > 0)
        html(out, "<p class=\"note\">%.0f more came too fast to be named.</p>",
             json_number_at(activity, "dropped"));
    html(out, "</section>\n");
}
