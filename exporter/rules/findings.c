#include "exporter/rules/findings.h"

#include <math.h>

#include "exporter/rules/finding.h"

enum { MAX_FINDINGS = 3 };

static int worse_first(const void *a, const void *b)
{
    const struct finding *left = a, *right = b;
    double difference = right->seconds[ESTIMATE_LIKELY] - left->seconds[ESTIMATE_LIKELY];

    return right->fatal - left->fatal ?: (difference > 0) - (difference < 0) ?: strcmp(left->kind, right->kind);
}

static double to_the_millisecond(double seconds)
{
    return floor(seconds * 1000) / 1000;
}

static json_t *finding_json(const struct finding *finding)
{
    const char *node = attrs_string(&finding->replica->sum.resource, "host.name");
    char label[128];

    return json_pack(
        "{ss ss sf sf sf so so sO ss ss ss ss? ss?}", "kind", finding->kind, "title",
        finding->title, "seconds", to_the_millisecond(finding->seconds[ESTIMATE_LIKELY]),
        "seconds_min", to_the_millisecond(finding->seconds[ESTIMATE_LEAST]), "seconds_max",
        to_the_millisecond(finding->seconds[ESTIMATE_MOST]), "summary",
        json_text("%s", finding->summary), "advice", json_text("%s", finding->advice), "evidence",
        finding->evidence, "start", format_timestamp(finding->start_ns).text, "end",
        format_timestamp(finding->end_ns).text, "replica", replica_label(finding->replica, label),
        "node", node[0] ? node : NULL, "cause", finding->cause);
}

static json_t *verdict_text(const struct findings *findings, double lost_s)
{
    const struct summary *summary = findings->diagnosis->summary;
    const char *so_far = summary->outline.ended || summary->zoomed ? "" : " so far";
    double observed_s = findings->diagnosis->observed_s;

    if (!findings->count && !summary->sum.measured[TOTAL_CPU_TIME])
        return json_text("Nothing found%s, but the threads' waits were not measured.", so_far);
    if (!findings->count)
        return json_text("Nothing found%s: nothing that was watched cost this run much time.",
                         so_far);
    if (to_the_millisecond(findings->items->seconds[ESTIMATE_LIKELY]) <= 0)
        return json_text("%s.", findings->items->title);
    return json_text("About %s of %s (%.0f%%) was lost%s, %sto %s.", DURATION(ns_of(lost_s)),
                     DURATION(ns_of(observed_s)), 100 * lost_s / observed_s, so_far,
                     findings->count > 1 ? "chiefly " : "", findings->items->lost_to);
}

json_t *findings_json(const struct diagnosis *diagnosis, json_t **ret_verdict)
{
    struct findings findings = {.diagnosis = diagnosis};
    json_t *list = json_array();
    double lost_s = 0;

    find_oom_kill(&findings);
    find_hang(&findings);
    find_straggler(&findings);
    find_causes(&findings);
    qsort(findings.items, findings.count, sizeof(struct finding), worse_first);
    for (size_t i = 0; i < findings.count; i++) {
        if (i < MAX_FINDINGS) {
            json_array_append_new(list, finding_json(&findings.items[i]));
            lost_s += to_the_millisecond(findings.items[i].seconds[ESTIMATE_LIKELY]);
        }
        json_decref(findings.items[i].evidence);
    }
    lost_s = to_the_millisecond(fmin(lost_s, diagnosis->observed_s));
    *ret_verdict = json_pack("{sb so sf}", "healthy", findings.count == 0, "summary",
                             verdict_text(&findings, lost_s), "lost_s", lost_s);
    return list;
}
