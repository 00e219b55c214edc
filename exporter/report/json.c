#include "exporter/report/json.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/report/format.h"
#include "exporter/report/gaps.h"

enum { REPORT_SCHEMA = 1 };

static json_t *attr_json(const struct attr *attr)
{
    if (!attr)
        return json_null();
    switch (attr->type) {
    case ATTR_STRING:
        return json_string(attr->string);
    case ATTR_INT:
        return json_integer(attr->integer);
    case ATTR_DOUBLE:
        return json_real(attr->real) ?: json_null();
    default:
        return json_boolean(attr->boolean);
    }
}

/* `names` is JSON keys and attribute keys in turn. An absent attribute is null. */
static void copy_attrs(json_t *object, const struct attrs *attrs, const char *const *names)
{
    for (; names[0]; names += 2)
        json_object_set_new(object, names[0], attr_json(attrs_find(attrs, names[1])));
}

#define COPY_ATTRS(object, attrs, ...)                                                             \
    copy_attrs(object, attrs, (const char *const[]){__VA_ARGS__, NULL})

static void set_times(json_t *object, uint64_t start_ns, uint64_t end_ns, bool ended)
{
    json_object_set_new(object, "start", json_string(format_timestamp(start_ns).text));
    json_object_set_new(object, "end", json_string(format_timestamp(end_ns).text));
    json_object_set_new(object, "duration_s", json_real(seconds_of(end_ns - start_ns)));
    json_object_set_new(object, "ended", json_boolean(ended));
}

static json_t *outline_json(const struct run_outline *outline)
{
    json_t *run = json_object();

    COPY_ATTRS(run, &outline->run, "id", "ml.run.id", "platform", "ml.run.platform", "name",
               "ml.run.name", "project", "ml.run.project", "owner", "ml.run.owner", "kind",
               "ml.run.kind", "url", "ml.run.url");
    set_times(run, outline->start_ns, outline->end_ns, outline->ended);
    json_object_set_new(run, "replicas", json_integer((json_int_t)outline->replica_count));
    return run;
}

static void set_sums(json_t *object, const struct sums *sums)
{
    json_t *totals = json_object();

    for (int total = 0; total < TOTAL_COUNT; total++) {
        const struct total_info *info = &total_infos[total];
        if (!json_object_get(totals, info->group))
            json_object_set_new(totals, info->group, json_object());
        json_object_set_new(json_object_get(totals, info->group), info->key,
                            sums->measured[total] ? json_of_total(info->key, sums->totals[total])
                                                  : json_null());
    }
    json_object_set_new(object, "totals", totals);
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++)
        json_object_set_new(object, breakdown_infos[kind].name,
                            breakdown_to_json(sums->breakdowns, kind));
}

static json_t *stalls_json(const struct replica *replica)
{
    if (!replica->sums.measured[TOTAL_OFFCPU])
        return json_null();
    json_t *stalls = json_object();
    for (int i = 0; i < STALL_COUNT; i++)
        json_object_set_new(stalls, reason_names[i],
                            json_pack("{sf sf}", "min_s", seconds_of(replica->stall_min_ns[i]),
                                      "max_s", seconds_of(replica->stall_max_ns[i])));
    return stalls;
}

static json_t *replica_json(const struct replica *replica)
{
    char label[128];
    json_t *object = json_pack("{ss}", "name", replica_label(replica, label)),
           *limits = json_object();

    COPY_ATTRS(object, &replica->resource, "pod", "k8s.pod.name", "pod_uid", "k8s.pod.uid",
               "namespace", "k8s.namespace.name", "node", "host.name");
    COPY_ATTRS(object, &replica->facts, "role", "ml.replica.role", "index", "ml.replica.index",
               "end_reason", "runprobe.pod.end_reason", "exit_code", "runprobe.pod.exit_code");
    set_times(object, replica->start_ns, replica->end_ns, replica->ended);
    json_object_set_new(object, "observed_s", json_real(seconds_of(replica->observed_ns)));
    COPY_ATTRS(limits, &replica->facts, "cpu_cores", "runprobe.limit.cpu_cores", "cpus",
               "runprobe.limit.cpus", "memory_bytes", "runprobe.limit.memory_bytes",
               "memory_high_bytes", "runprobe.limit.memory_high_bytes");
    json_object_set_new(object, "limits", limits);
    json_object_set_new(object, "stalls", stalls_json(replica));
    set_sums(object, &replica->sums);
    return object;
}

static json_t *event_json(const struct summary *summary, const struct worst_event *worst)
{
    const struct span_event *event = &worst->event;
    json_t *attributes = json_object();
    char label[128] = "";

    for (size_t i = 0; i < summary->replica_count; i++)
        if (summary->replicas[i].key == worst->replica)
            replica_label(&summary->replicas[i], label);
    for (size_t i = 0; i < event->attrs.count; i++)
        json_object_set_new(attributes, event->attrs.items[i].key,
                            attr_json(&event->attrs.items[i]));
    return json_pack("{ss ss ss so}", "name", event->name, "time",
                     format_timestamp(event->time_ns).text, "replica", label, "attributes",
                     attributes);
}

json_t *report_json(const struct summary *summary)
{
    json_t *report =
        json_pack("{si so}", "schema", REPORT_SCHEMA, "run", outline_json(&summary->outline));
    json_t *replicas = json_array(), *events = json_array(), *not_measured = json_array();
    struct gap gaps[SUMMARY_MAX_GAPS];

    set_sums(report, &summary->sums);
    for (size_t i = 0; i < summary->replica_count; i++)
        json_array_append_new(replicas, replica_json(&summary->replicas[i]));
    for (size_t i = 0; i < summary->event_count; i++)
        json_array_append_new(events, event_json(summary, &summary->events[i]));
    for (size_t i = 0, count = summary_gaps(summary, gaps); i < count; i++)
        json_array_append_new(not_measured,
                              json_pack("{ss ss}", "what", gaps[i].what, "why", gaps[i].why));
    json_object_set_new(report, "replicas", replicas);
    json_object_set_new(report, "worst_events", events);
    json_object_set_new(report, "findings", json_array());
    json_object_set_new(report, "not_measured", not_measured);
    return report;
}

json_t *runs_json(const struct run_outline *runs, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, outline_json(&runs[i]));
    return json_pack("{si so}", "schema", REPORT_SCHEMA, "runs", list);
}

int report_print_json(json_t *json, FILE *out)
{
    int result = json_dumpf(json, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15));

    json_decref(json);
    return result < 0 || fputc('\n', out) == EOF ? -EIO : 0;
}
