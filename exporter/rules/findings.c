#include "exporter/rules/findings.h"

#include <math.h>

#include "exporter/rules/finding.h"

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

json_t *chain_to_json(const struct wall_key *key, const char *end_key)
{
    return json_pack(
        "{so so s{so so so so so so}}", "rank",
        key->rank ? json_integer(key->rank - 1) : json_null(), "stack", stack_to_json(key->stack),
        end_key, "thread", json_text_or_null(key->thread), "peer", json_text_or_null(key->peer),
        "peer_name", json_text_or_null(key->peer_name), "call", json_text_or_null(key->call),
        "library", json_text_or_null(key->library), "stack", stack_to_json(key->end_stack));
}

static json_t *finding_json(const struct finding *finding)
{
    const char *node = attrs_string(&finding->replica->sum.resource, "host.name");
    char label[128];

    json_t *json = json_pack(
        "{ss ss sf sf sf so so sO ss ss ss ss? ss?}", "kind", finding->kind, "title",
        finding->title, "seconds", to_the_millisecond(finding->seconds[ESTIMATE_LIKELY]),
        "seconds_min", to_the_millisecond(finding->seconds[ESTIMATE_LEAST]), "seconds_max",
        to_the_millisecond(finding->seconds[ESTIMATE_MOST]), "summary",
        json_text("%s", finding->summary), "advice", json_text("%s", finding->advice), "evidence",
        finding->evidence, "start", format_timestamp(finding->start_ns).text, "end",
        format_timestamp(finding->end_ns).text, "replica", replica_label(finding->replica, label),
        "node", node[0] ? node : NULL, "cause", finding->cause);
    json_object_update_new(json,
                           chain_to_json(&finding->chain.key, "chain_end")); /* `end` is a time */
    return json;
}

json_t *findings_json(const struct diagnosis *diagnosis, const char **ret_chief_cause)
{
    AUTO(free) struct findings *findings = calloc(1, sizeof(*findings));
    json_t *list = findings ? json_array() : NULL;

    if (!list)
        return NULL;
    findings->diagnosis = diagnosis;
    find_oom_kill(findings);
    find_gpu_error(findings);
    find_gpu_throttling(findings);
    find_hang(findings);
    find_standstill(findings);
    find_straggler(findings);
    find_causes(findings);
    qsort(findings->items, findings->count, sizeof(struct finding), worse_first);
    for (size_t i = 0; i < findings->count; i++) {
        json_array_append_new(list, finding_json(&findings->items[i]));
        json_decref(findings->items[i].evidence);
    }
    *ret_chief_cause = findings->items->lost_to;
    return list;
}
