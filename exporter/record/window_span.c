#include "exporter/record/window_span.h"

#include <inttypes.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/model/syscall_names.h"
#include "exporter/record/fit.h"
#include "exporter/record/window_wall.h"
#include "exporter/rules/symptoms.h"

/* GPUs are read each second, and not at a window's ends. */
#define GPU_READING_SLACK_S 1.5

static void put_string(struct sum *out, const char *key, const char *value)
{
    attrs_set_string(&out->arena, &out->facts, key, value);
}

static void put_int(struct sum *out, const char *key, int64_t value)
{
    attrs_set_int(&out->arena, &out->facts, key, value);
}

static void put_if_set(struct sum *out, const char *key, uint64_t value)
{
    if (value)
        put_int(out, key, (int64_t)value);
}

static void put_run(struct sum *out, const struct run_identity *run, const char *url)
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
    if (run->is_apart)
        attrs_set_bool(&out->arena, &out->facts, "ml.replica.apart", true);
}

static void put_place_in_recording(struct sum *out, const struct window *window)
{
    char recording[17];

    snprintf(recording, sizeof(recording), "%016" PRIx64, window->recording);
    put_int(out, "runprobe.schema", SPAN_SCHEMA);
    put_string(out, "runprobe.span.kind", "window");
    put_string(out, "runprobe.span.recording", recording);
    put_int(out, "runprobe.span.sequence", (int64_t)window->sequence);
    attrs_set_bool(&out->arena, &out->facts, "runprobe.span.last", window->last);
}

static void put_pod(struct sum *out, const struct pod_identity *pod)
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

static void put_measures(struct sum *out, const struct window *window,
                         const struct window_context *context)
{
    const struct measures *measures = &window->measures;
    const char *const *why_off = context->why_off;

    for (int i = 0; i < TOTAL_COUNT; i++) {
        out->totals[i] = measures->totals[i];
        out->measured[i] = !why_off[quantities[i].signal] && (out->totals[i] || !total_is_act(i));
    }
    for (int signal = 0; signal < SIGNAL_GPU; signal++) {
        if (signal < USUAL_SIGNALS || context->syscalls)
            put_string(out, not_measured_key(signal), why_off[signal]);
        out->totals[TOTAL_LOST + signal] = window->lost[signal];
        out->measured[TOTAL_LOST + signal] = window->lost[signal] > 0;
    }
    breakdowns_merge(out->breakdowns, measures->breakdowns);
    for (size_t i = 0; i < measures->histograms.count; i++)
        histograms_add(&out->histograms, &measures->histograms.items[i], NULL);
}

static void put_chosen(struct sum *out, const char *const *syscalls)
{
    char names[MAX_CHOSEN_SYSCALLS * SYSCALL_NAME_SIZE] = "";

    for (; syscalls && *syscalls; syscalls++)
        SAY_MORE(names, "%s%s", names[0] ? " " : "", *syscalls);
    put_string(out, "runprobe.syscalls.chosen", names);
}

/* The spans of a pod that has nothing to do with GPUs say nothing of them. */
static void put_gpus(struct sum *out, const struct window *window, const char *why_off)
{
    double unused_s = window->pod->gpus * seconds_of(out->observed_ns) - sum_gpu_time_s(out);
    bool has_gpus = window->pod->gpus || sum_gpu_time_s(out) > 0 || out->totals[TOTAL_GPU_XIDS] ||
                    out->totals[TOTAL_GPU_ECC_ERRORS];

    if (!why_off && unused_s > window->pod->gpus * GPU_READING_SLACK_S)
        out->totals[TOTAL_GPU_UNUSED] = ns_of(unused_s);
    for (int i = TOTAL_GPU_BUSY; i <= TOTAL_GPU_ECC_ERRORS; i++)
        out->measured[i] = (has_gpus && !why_off) || out->totals[i];
    if (has_gpus || window->measures.wall.by[WALL_GPU])
        put_string(out, not_measured_key(SIGNAL_GPU), why_off);
}

/* At least as long as the worst thread's wait; at most all threads' waits end to end. */
static void put_stalls(struct sum *out, const struct stalls *stalls)
{
    for (int reason = 0; out->measured[TOTAL_OFFCPU] && reason < STALL_COUNT; reason++) {
        uint64_t most_ns = MIN(stalls->all_ns[reason], out->observed_ns);

        out->totals[TOTAL_STALL_MIN(reason)] = MIN(stalls->worst_ns[reason], most_ns);
        out->totals[TOTAL_STALL_MAX(reason)] = most_ns;
        out->measured[TOTAL_STALL_MIN(reason)] = out->measured[TOTAL_STALL_MAX(reason)] = true;
    }
}

static void put_limits(struct sum *out, const struct resource_limits *limits)
{
    if (!limits->known)
        return;
    attrs_set_double(&out->arena, &out->facts, "runprobe.limit.cpu_cores", limits->cpu_cores);
    put_if_set(out, "runprobe.limit.cpus", limits->cpus);
    put_int(out, "runprobe.limit.memory_bytes", (int64_t)limits->memory_bytes);
    put_int(out, "runprobe.limit.memory_high_bytes", (int64_t)limits->memory_high_bytes);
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
        probe_event_copy_fields(events->items[i], arena, &added->attrs);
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
    AUTO_SUM sum = {1, window->start_ns, window->end_ns,
                    .observed_ns = window->end_ns - window->start_ns,
                    .resource = *context->resource};
    struct span span = {.trace_id = context->trace_id, .span_id = context->span_id};

    put_run(&sum, &window->pod->run, context->run_url);
    put_place_in_recording(&sum, window);
    put_measures(&sum, window, context);
    put_chosen(&sum, context->why_off[SIGNAL_SYSCALLS] ? NULL : context->syscalls);
    put_gpus(&sum, window, context->why_off[SIGNAL_GPU]);
    put_stalls(&sum, &window->stalls);
    if (!context->why_off[SIGNAL_WALL]) {
        window_put_wall(window, &sum);
        put_string(&sum, "runprobe.not_measured.frames", context->why_no_frames);
    }
    put_pod(&sum, window->pod);
    put_limits(&sum, &window->limits);
    sum_to_span(&sum, arena, &span);
    span_set_pod(arena, &span, window->pod);
    add_events(window, arena, &span);
    link_traceparent(window->pod->traceparent, arena, &span);
    symptoms_label(&sum, arena, &span);
    span_fit_attrs(arena, &span);
    *ret_span = span;
}
