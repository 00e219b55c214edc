#include "exporter/report/json.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/report/activity_json.h"
#include "exporter/report/attempts.h"
#include "exporter/report/coverage.h"
#include "exporter/report/gaps.h"
#include "exporter/report/gpu_json.h"
#include "exporter/report/stages.h"
#include "exporter/report/verdict.h"
#include "exporter/report/wall_json.h"
#include "exporter/rules/findings.h"
#include "exporter/rules/settle.h"
#include "exporter/rules/standstill.h"

enum { REPORT_SCHEMA = 1, MAX_REPLICAS_WITH_ROWS = 64 };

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

json_t *run_outline_json(const struct run_outline *outline)
{
    json_t *run = json_object();

    COPY_ATTRS(run, &outline->run, "id", "ml.run.id", "platform", "ml.run.platform", "name",
               "ml.run.name", "project", "ml.run.project", "owner", "ml.run.owner", "kind",
               "ml.run.kind", "url", "ml.run.url");
    set_times(run, outline->start_ns, outline->end_ns, outline->ended);
    json_object_set_new(run, "replicas", json_integer((json_int_t)outline->replica_count));
    return run;
}

static void name_peers(json_t *peers, const struct summary *summary, const struct replica *observer)
{
    char label[128];
    json_t *peer;
    size_t i;

    json_array_foreach (peers, i, peer) {
        const struct replica *replica = summary_peer_replica(
            summary, observer, json_string_value(json_object_get(peer, "name")) ?: "");
        if (replica)
            json_object_set_new(peer, "replica", json_string(replica_label(replica, label)));
    }
}

/* Of the whole run if `replica` is NULL. */
static void set_sums(json_t *object, const struct summary *summary, const struct replica *replica)
{
    const struct sum *sum = replica ? &replica->sum : &summary->sum;
    json_t *totals = json_object();

    for (int total = 0; total < TOTAL_COUNT; total++) {
        const struct quantity *info = &quantities[total];
        /* Acts are listed in `activity`, and most runs have nothing to do with GPUs. */
        if (total_is_act(total) || (info->signal == SIGNAL_GPU && !sum->measured[total]))
            continue;
        if (!json_object_get(totals, info->group))
            json_object_set_new(totals, info->group, json_object());
        json_object_set_new(json_object_get(totals, info->group), info->name,
                            sum->measured[total] ? json_of_total(info->name, sum->totals[total])
                                                 : json_null());
    }
    json_object_set_new(object, "totals", totals);
    for (int kind = 0; kind < BREAKDOWNS_AS_THEY_ARE; kind++)
        json_object_set_new(object, breakdown_infos[kind].name,
                            breakdown_to_json(sum->breakdowns, kind));
    name_peers(json_object_get(object, "peers"), summary, replica);
}

static json_t *stalls_json(const struct replica *replica)
{
    if (!replica->sum.measured[TOTAL_OFFCPU])
        return json_null();
    json_t *stalls = json_object();
    for (int i = 0; i < STALL_COUNT; i++)
        json_object_set_new(stalls, reason_names[i],
                            json_pack("{sf sf}", "min_s",
                                      seconds_of(replica->sum.totals[TOTAL_STALL_MIN(i)]), "max_s",
                                      seconds_of(replica->sum.totals[TOTAL_STALL_MAX(i)])));
    return stalls;
}

static double in_column(const struct timeline *timeline, size_t replica, int column, int row)
{
    double sum = 0;

    for (int i = 0; i < SLOTS_PER_COLUMN; i++)
        sum += timeline->replicas[replica].slots[column * SLOTS_PER_COLUMN + i][row];
    return sum;
}

static json_t *gpu_shares_json(const struct diagnosis *diagnosis, size_t replica)
{
    const struct timeline *timeline = &diagnosis->timeline;

    if (!gpu_use_is_known(&diagnosis->summary->replicas[replica].sum))
        return json_null();
    json_t *shares = json_array();
    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        double busy_s = in_column(timeline, replica, column, ROW_ASIDE + ASIDE_GPU_BUSY);
        double all_s = busy_s + in_column(timeline, replica, column, ROW_ASIDE + ASIDE_GPU_IDLE) +
                       in_column(timeline, replica, column, ROW_ASIDE + ASIDE_GPU_UNUSED);

        json_array_append_new(shares, all_s > 0 ? json_real(round(busy_s / all_s * 1000) / 1000)
                                                : json_null());
    }
    return shares;
}

static json_t *shares_json(const struct timeline *timeline, size_t replica, int row)
{
    double slot_s = timeline->slot_s * SLOTS_PER_COLUMN, any = 0;
    json_t *shares = json_array();

    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        double share = round(in_column(timeline, replica, column, row) / slot_s * 1000) / 1000;
        json_array_append_new(shares, json_real(row == ROW_CPU ? share : fmin(share, 1)));
        any += share;
    }
    if (any > 0 || row >= CAUSE_COUNT)
        return shares;
    json_decref(shares);
    return NULL;
}

static void set_costs(json_t *object, const struct diagnosis *diagnosis, size_t index)
{
    const struct timeline *timeline = &diagnosis->timeline;
    const struct replica *replica = &diagnosis->summary->replicas[index];
    json_t *costs = json_object(), *causes = json_object();
    uint64_t lost_ns = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        uint64_t ns = sum_cost(&replica->sum, cause)[ESTIMATE_LIKELY];
        json_t *shares = shares_json(timeline, index, cause);
        lost_ns += ns;
        if (ns)
            json_object_set_new(costs, cause_names[cause], json_real(seconds_of(ns)));
        if (shares)
            json_object_set_new(causes, cause_names[cause], shares);
    }
    json_object_update_new(object, json_pack("{sf so sf s{so so so so}}", "lost_s",
                                             seconds_of(lost_ns), "costs", costs, "straggler_s",
                                             diagnosis_straggler_s(diagnosis, index), "timeline",
                                             "observed", shares_json(timeline, index, ROW_OBSERVED),
                                             "cpu", shares_json(timeline, index, ROW_CPU), "gpu",
                                             gpu_shares_json(diagnosis, index), "causes", causes));
}

static json_t *replica_json(const struct summary *summary, const struct replica *replica)
{
    char label[128];
    json_t *object = json_pack("{ss}", "name", replica_label(replica, label)),
           *limits = json_object();

    COPY_ATTRS(object, &replica->sum.resource, "pod", "k8s.pod.name", "pod_uid", "k8s.pod.uid",
               "namespace", "k8s.namespace.name", "node", "host.name", "kernel", "os.version");
    COPY_ATTRS(object, &replica->sum.facts, "role", "ml.replica.role", "index", "ml.replica.index",
               "end_reason", "runprobe.pod.end_reason", "exit_code", "runprobe.pod.exit_code",
               "main_thread", "runprobe.loop.thread", "python", "runprobe.python.version",
               "thread_count", "runprobe.most_threads");
    set_times(object, replica->sum.start_ns, replica->sum.end_ns, replica->ended);
    json_object_set_new(object, "observed_s", json_real(seconds_of(replica->sum.observed_ns)));
    COPY_ATTRS(limits, &replica->sum.facts, "cpu_cores", "runprobe.limit.cpu_cores", "cpus",
               "runprobe.limit.cpus", "memory_bytes", "runprobe.limit.memory_bytes",
               "memory_high_bytes", "runprobe.limit.memory_high_bytes");
    json_object_set_new(object, "limits", limits);
    json_object_set_new(object, "stalls", stalls_json(replica));
    set_sums(object, summary, replica);
    json_object_set_new(object, "gpus", replica_gpus_json(replica));
    return object;
}

static json_t *event_json(const struct summary *summary, const struct worst_event *worst)
{
    const struct span_event *event = &worst->event;
    json_t *attributes = json_object();
    char label[128];

    replica_label(summary_replica_of(summary, worst), label);
    for (size_t i = 0; i < event->attrs.count; i++)
        json_object_set_new(attributes, event->attrs.items[i].key,
                            attr_json(&event->attrs.items[i]));
    return json_pack("{ss ss ss so}", "name", event->name, "time",
                     format_timestamp(event->time_ns).text, "replica", label, "attributes",
                     attributes);
}

static json_t *histograms_json(const struct summary *summary)
{
    static const char *const names[] = {HISTOGRAM_ROWS(NAME_OF_ROW)};
    json_t *bounds = json_array();

    for (int i = 0; i < HISTOGRAM_BUCKETS - 1; i++)
        json_array_append_new(bounds, json_real(ldexp(1, HISTOGRAM_FIRST_EXPONENT + i)));
    json_t *histograms = json_pack("{so}", "bounds_s", bounds);
    for (size_t i = 0; i < HISTOGRAM_KINDS; i++)
        json_object_set_new(histograms, names[i],
                            histograms_to_json(&summary->sum.histograms, i, false));
    return histograms;
}

static json_t *replicas_json(const struct diagnosis *diagnosis, const int *attempt_of,
                             const int *stage_of)
{
    const struct summary *summary = diagnosis->summary;
    json_t *replicas = json_array();

    for (size_t i = 0; i < summary->replica_count; i++) {
        json_t *replica = replica_json(summary, &summary->replicas[i]);
        json_object_set_new(replica, "attempt", json_integer(attempt_of[i]));
        json_object_set_new(replica, "stage", json_integer(stage_of[i]));
        set_costs(replica, diagnosis, i);
        json_object_set_new(replica, "wall",
                            replica_wall_json(&summary->replicas[i],
                                              summary->replica_count <= MAX_REPLICAS_WITH_ROWS));
        json_array_append_new(replicas, replica);
    }
    return replicas;
}

static void set_evidence(json_t *report, const struct summary *summary)
{
    json_t *events = json_array(), *not_measured = json_array();
    struct gap gaps[SUMMARY_MAX_GAPS];

    set_sums(report, summary, NULL);
    for (size_t i = 0; i < summary->event_count; i++)
        json_array_append_new(events, event_json(summary, &summary->events[i]));
    for (size_t i = 0, count = summary_gaps(summary, gaps); i < count; i++)
        json_array_append_new(not_measured,
                              json_pack("{ss ss}", "what", gaps[i].what, "why", gaps[i].why));
    json_object_set_new(report, "histograms", histograms_json(summary));
    json_object_set_new(report, "worst_events", events);
    json_object_set_new(report, "not_measured", not_measured);
}

/* A zoomed summary is made of whole spans, so its stretch can be wider than was asked for. */
static void set_extent(json_t *report, const struct summary *summary)
{
    json_t *run = json_at(report, "run");

    json_object_set_new(run, "silent", json_boolean(run_went_silent(summary, clock_wall_ns())));
    json_object_set_new(report, "zoom",
                        summary->zoomed ? json_pack("{sO sO}", "start", json_at(run, "start"),
                                                    "end", json_at(run, "end"))
                                        : json_null());
}

static json_t *died_first_json(const struct summary *summary)
{
    const struct first_end first = first_end_of(summary);
    const struct rank_end *end = &first.end;
    char label[128];

    if (!end->signal && !end->exit_code)
        return json_null();
    return json_pack("{si ss ss so so so}", "rank", end->rank, "replica",
                     replica_label(first.replica, label), "time",
                     format_timestamp(end->time_ns).text, "exit_code",
                     end->signal ? json_null() : json_integer(end->exit_code), "signal",
                     end->signal ? json_integer(end->signal) : json_null(), "summary",
                     json_text("%s", first_end_phrase(summary, &first).text));
}

json_t *report_json(struct summary *summary)
{
    AUTO(free) int *attempt_of = calloc(summary->replica_count + 1, sizeof(int));
    AUTO(free) int *stage_of = calloc(summary->replica_count + 1, sizeof(int));
    __attribute__((cleanup(diagnosis_done))) struct diagnosis diagnosis = {0};

    costs_settle(summary);
    if (!attempt_of || !stage_of || !summary->replica_count ||
        diagnosis_make(summary, &diagnosis) < 0)
        return NULL;
    json_t *run = run_outline_json(&summary->outline),
           *attempts = attempts_json(summary, attempt_of, stage_of);
    const char *chief_cause = NULL;
    json_t *findings = findings_json(&diagnosis, &chief_cause);
    COPY_ATTRS(run, &summary->replicas[0].sum.resource, "namespace", "k8s.namespace.name");
    json_t *report =
        json_pack("{si so sn sn sn so so so s{ss sf si} so}", "schema", REPORT_SCHEMA, "run", run,
                  "verdict", "wall", "steps", "findings", findings, "coverage",
                  coverage_json(&diagnosis, attempt_of), "attempts", attempts, "timeline", "start",
                  format_timestamp(diagnosis.timeline.start_ns).text, "slot_s",
                  diagnosis.timeline.slot_s * SLOTS_PER_COLUMN, "slots", TIMELINE_COLUMNS,
                  "replicas", replicas_json(&diagnosis, attempt_of, stage_of));
    json_object_set_new(report, "stages", stages_json(summary, json_at(report, "replicas")));
    set_wall_and_steps(report, &diagnosis, stage_of);
    json_object_set_new(report, "died_first", died_first_json(summary));
    set_gpus(report, summary);
    json_object_set_new(report, "syscalls", syscalls_json(summary));
    json_object_set_new(report, "activity", activity_json(summary));
    set_evidence(report, summary);
    set_extent(report, summary);
    json_object_set_new(report, "verdict", verdict_json(report, &diagnosis, chief_cause));
    return report;
}

json_t *runs_json(json_t *rows)
{
    return json_pack("{si so}", "schema", REPORT_SCHEMA, "runs", rows);
}

int report_print_json(json_t *json, FILE *out)
{
    int result = json_dumpf(json, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15));

    json_decref(json);
    return result < 0 || fputc('\n', out) == EOF ? -EIO : 0;
}
