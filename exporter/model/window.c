#include "exporter/model/window.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/model/symptoms.h"

/* Tempo cuts an attribute at 2 KiB, and half a JSON text is of no use. */
enum { MAX_ROWS = 7, MAX_JSON_SIZE = 2000 };

struct writer {
    struct arena *arena;
    struct attrs *attrs;
};

static void put_string(const struct writer *out, const char *key, const char *value)
{
    attrs_set_string(out->arena, out->attrs, key, value);
}

static void put_int(const struct writer *out, const char *key, int64_t value)
{
    attrs_set_int(out->arena, out->attrs, key, value);
}

static void put_if_set(const struct writer *out, const char *key, uint64_t value)
{
    if (value)
        put_int(out, key, (int64_t)value);
}

static void put_total(const struct writer *out, const char *key, uint64_t value)
{
    if (key_is_time(key))
        attrs_set_double(out->arena, out->attrs, key, seconds_of(value));
    else
        put_int(out, key, (int64_t)value);
}

/* Takes `json`. False if it is too long. */
static bool put_json(const struct writer *out, const char *key, json_t *json)
{
    AUTO(free) char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));

    json_decref(json);
    if (text && strlen(text) > MAX_JSON_SIZE)
        return false;
    out->arena->failed |= !text;
    put_string(out, key, text);
    return true;
}

static void put_run(const struct writer *out, const struct run_identity *run, const char *url)
{
    put_string(out, "ml.run.id", run->id);
    put_string(out, "ml.run.platform", run->platform);
    put_string(out, "ml.run.name", run->name);
    put_string(out, "ml.run.project", run->project);
    put_string(out, "ml.run.owner", run->owner);
    put_string(out, "ml.run.kind", run->kind);
    put_string(out, "ml.run.url", url);
    put_string(out, "ml.replica.role", run->role);
    if (run->index >= 0)
        put_int(out, "ml.replica.index", run->index);
    put_if_set(out, "ml.replica.count", run->replica_count);
}

static void put_place_in_recording(const struct writer *out, const struct window *window)
{
    char recording[17];

    snprintf(recording, sizeof(recording), "%016" PRIx64, window->recording);
    put_int(out, "runprobe.schema", SPAN_SCHEMA);
    put_string(out, "runprobe.span.kind", "window");
    put_string(out, "runprobe.span.recording", recording);
    put_int(out, "runprobe.span.sequence", (int64_t)window->sequence);
    attrs_set_bool(out->arena, out->attrs, "runprobe.span.last", window->last);
}

static void put_pod(const struct writer *out, const struct pod_identity *pod)
{
    char addresses[sizeof(pod->addresses)];

    snprintf(addresses, sizeof(addresses), "%s%s%s", pod->addresses[0],
             pod->addresses[1][0] ? " " : "", pod->addresses[1]);
    put_string(out, "runprobe.pod.addresses", addresses);
    put_if_set(out, "runprobe.pod.created_unix_nano", pod->created_ns);
    put_if_set(out, "runprobe.pod.scheduled_unix_nano", pod->scheduled_ns);
    put_if_set(out, "runprobe.pod.started_unix_nano", pod->started_ns);
    put_if_set(out, "runprobe.pod.finished_unix_nano", pod->finished_ns);
    put_if_set(out, "runprobe.pod.restarts", pod->restarts);
    put_if_set(out, "runprobe.pod.gpus", pod->gpus);
    put_if_set(out, "runprobe.pod.rdma_devices", pod->rdma_devices);
    put_string(out, "runprobe.pod.end_reason", pod->end_reason);
    if (pod->exit_code >= 0)
        put_int(out, "runprobe.pod.exit_code", pod->exit_code);
}

static void put_coverage(const struct writer *out, const struct window *window,
                         const char *const *why_off)
{
    char key[ATTR_KEY_SIZE];

    for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
        snprintf(key, sizeof(key), "runprobe.not_measured.%s", signal_name(signal));
        put_string(out, key, why_off[signal]);
        snprintf(key, sizeof(key), "runprobe.lost.%s", signal_name(signal));
        put_if_set(out, key, window->lost[signal]);
    }
}

/* At least as long as the worst thread's wait; at most all threads' waits end to end. */
static void put_stalls(const struct writer *out, const struct window *window)
{
    const struct cost_evidence *evidence = &window->evidence;
    char key[ATTR_KEY_SIZE];

    for (int reason = 0; reason < STALL_COUNT; reason++) {
        uint64_t most =
            MIN(evidence->totals[TOTAL_OFFCPU + reason], window->end_ns - window->start_ns);
        put_total(out, stall_attr_key(reason, "min", key),
                  MIN(evidence->worst_thread_ns[reason], most));
        put_total(out, stall_attr_key(reason, "max", key), most);
    }
}

/* Only what is not zero. */
static void put_costs(const struct writer *out, const struct window *window)
{
    uint64_t length_ns = window->end_ns - window->start_ns;
    const struct loop_thread *loop = loop_choose(&window->evidence.candidates, length_ns);
    char key[ATTR_KEY_SIZE];
    struct costs costs;

    costs_estimate(&window->evidence, length_ns, &costs);
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        for (int estimate = 0; estimate < ESTIMATES; estimate++)
            if (costs.ns[cause][estimate])
                put_total(out, cost_attr_key(cause, estimate, key), costs.ns[cause][estimate]);
    if (!loop)
        return;
    put_string(out, "runprobe.loop.thread", loop->name);
    put_total(out, "runprobe.loop.cpu_s", loop->times[0]);
    put_total(out, "runprobe.loop.sleep_s", loop->times[1 + REASON_SLEEP]);
}

static void put_limits(const struct writer *out, const struct resource_limits *limits)
{
    if (!limits->known)
        return;
    attrs_set_double(out->arena, out->attrs, "runprobe.limit.cpu_cores", limits->cpu_cores);
    put_if_set(out, "runprobe.limit.cpus", limits->cpus);
    put_int(out, "runprobe.limit.memory_bytes", (int64_t)limits->memory_bytes);
    put_int(out, "runprobe.limit.memory_high_bytes", (int64_t)limits->memory_high_bytes);
}

static void put_breakdowns(const struct writer *out, struct breakdown *breakdowns)
{
    char key[ATTR_KEY_SIZE];

    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++) {
        snprintf(key, sizeof(key), "runprobe.%s", breakdown_infos[kind].name);
        for (size_t rows = MAX_ROWS; rows > 0 && breakdowns[kind].count; rows--) {
            breakdown_rank(breakdowns, kind, rows);
            if (put_json(out, key, breakdown_to_json(breakdowns, kind)))
                break;
        }
    }
}

/* [first bucket, its count, the next one's, ...] up to the last that is not empty. */
static json_t *buckets_to_json(const struct histogram *histogram)
{
    int first = 0, end = HISTOGRAM_BUCKETS;

    while (end > 0 && !histogram->buckets[end - 1])
        end--;
    while (first < end && !histogram->buckets[first])
        first++;
    json_t *counts = json_pack("[i]", first);
    for (int i = first; i < end; i++)
        json_array_append_new(counts, json_integer((json_int_t)histogram->buckets[i]));
    return counts;
}

static void put_histograms(const struct writer *out, const struct measures *measures)
{
    char key[ATTR_KEY_SIZE];

    for (enum histogram_kind kind = 0; kind < HISTOGRAM_KINDS; kind++) {
        json_t *labels = NULL;
        for (size_t i = 0; i < measures->histogram_count; i++) {
            const struct histogram *histogram = &measures->histograms[i];
            if (histogram->kind == kind && (labels || (labels = json_object())))
                json_object_set_new(labels, histogram->label, buckets_to_json(histogram));
        }
        snprintf(key, sizeof(key), "runprobe.histogram.%s", histogram_kind_name(kind));
        if (labels)
            put_json(out, key, labels);
    }
}

static void add_events(struct window *window, struct arena *arena, struct span *span)
{
    struct event_list *events = &window->measures.events;

    event_list_trim(events, WINDOW_MAX_EVENTS);
    span->dropped_events = MIN(events->left_out, UINT32_MAX);
    for (size_t i = 0; i < events->count; i++) {
        struct span_event *added = ARENA_APPEND(arena, span->events, span->event_count);
        uint64_t time_ns = events->items[i]->end_ns + window->wall_offset_ns;

        if (!added)
            return;
        added->name = events->items[i]->name;
        added->time_ns = MIN(time_ns, span->end_ns);
        attrs_set_string(arena, &added->attrs, "ml.run.id", window->pod->run.id);
        event_copy_fields(events->items[i], arena, &added->attrs);
    }
}

/* The mapping has checked its form: version, trace id, parent id and flags, with dashes between. */
static void link_traceparent(const char *traceparent, struct arena *arena, struct span *span)
{
    char trace[33] = "", parent[17] = "";
    struct span_link link = {0}, *added;

    if (sscanf(traceparent, "%*2s-%32[^-]-%16[^-]", trace, parent) == 2 &&
        hex_decode(link.trace_id.bytes, sizeof(link.trace_id), trace) &&
        hex_decode(link.span_id.bytes, sizeof(link.span_id), parent) &&
        (added = ARENA_APPEND(arena, span->links, span->link_count)))
        *added = link;
}

void window_to_span(struct window *window, const struct window_context *context,
                    struct arena *arena, struct span *ret_span)
{
    struct span span = {
        .trace_id = context->trace_id,
        .span_id = context->span_id,
        .start_ns = window->start_ns,
        .end_ns = window->end_ns,
    };
    const struct writer resource = {arena, &span.resource}, out = {arena, &span.attrs};
    char key[ATTR_KEY_SIZE];

    attrs_set_all(arena, &span.resource, context->resource);
    put_string(&resource, "k8s.namespace.name", window->pod->namespace);
    put_string(&resource, "k8s.pod.name", window->pod->name);
    put_string(&resource, "k8s.pod.uid", window->pod->uid);

    put_run(&out, &window->pod->run, context->run_url);
    put_place_in_recording(&out, window);
    for (int total = 0; total < TOTAL_COUNT; total++)
        if (!context->why_off[total_infos[total].signal])
            put_total(&out, total_attr_key(total, key), window->measures.totals[total]);
    put_coverage(&out, window, context->why_off);
    if (!context->why_off[SIGNAL_OFFCPU])
        put_stalls(&out, window);
    put_costs(&out, window);
    put_pod(&out, window->pod);
    put_limits(&out, &window->limits);
    put_breakdowns(&out, window->measures.breakdowns);
    put_histograms(&out, &window->measures);
    add_events(window, arena, &span);
    link_traceparent(window->pod->traceparent, arena, &span);
    symptoms_label(arena, &span);
    *ret_span = span;
}
