#include "exporter/render/run_words.h"

#include <string.h>

#include "exporter/render/html_page.h"

const char *run_state_word(const json_t *run)
{
    return json_is_true(json_at(run, "silent"))   ? "silent"
           : json_is_false(json_at(run, "ended")) ? "running"
                                                  : "";
}

struct verdict_words run_verdict_words(const json_t *run)
{
    const json_t *verdict = json_at(run, "verdict");
    const char *kind = json_text_at(verdict, "kind"), *summary = json_text_at(verdict, "summary");
    const char *when = json_text_at(verdict, "since")[0] ? " (its last 10 min)" : "";
    const char *stop = strstr(summary, ". ") ?: summary + strlen(summary) - (summary[0] != '\0');
    const struct cause_style *cause = html_cause(kind);
    double share = json_number_at(verdict, "lost_share");
    struct verdict_words words;

    if (!json_is_object(verdict))
        return (struct verdict_words){"Only in its report"};
    if (share > 0)
        snprintf(words.text, sizeof(words.text), "%.0f%% lost: %s%s%s", 100 * share,
                 cause ? cause->label : kind, when,
                 json_is_true(json_at(verdict, "failed")) ? "; it failed" : "");
    else if (json_is_true(json_at(verdict, "healthy")))
        snprintf(words.text, sizeof(words.text), "Nothing found%s", when);
    else
        snprintf(words.text, sizeof(words.text), "%.*s%s", (int)(stop - summary), summary, when);
    return words;
}
