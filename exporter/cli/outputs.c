#include "exporter/cli/outputs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "exporter/base/clock.h"
#include "exporter/base/random.h"
#include "exporter/base/text.h"
#include "exporter/model/withhold.h"
#include "exporter/otlp/store_dir.h"
#include "exporter/report/source_store.h"
#include "mapping/run_id.h"

#define FLUSH_NS (5 * NS_PER_S)
/* No job waits for the recorder of an exec, and many may queue behind one that makes room. */
#define EXEC_STORE_PATIENCE_NS (60 * NS_PER_S)
#define REBUILD_NS_A_TICK (50 * NS_PER_MS)

enum { PODS_A_CGROUP = 4 };

static void describe_agent(struct outputs *outputs, const char *instance)
{
    const struct settings *settings = outputs->settings;
    struct arena *arena = &outputs->arena;
    struct attrs *resource = &outputs->resource;
    struct utsname system;
    char id[3 * NAME_SIZE];

    uname(&system);
    /* In a pod, the host name is the pod's. */
    const char *host = settings->node_name ?: system.nodename;
    snprintf(id, sizeof(id), "%s%s%s%s%s", settings->cluster_name ?: "",
             settings->cluster_name ? "/" : "", host, instance ? "/" : "", instance ?: "");
    attrs_set_string(arena, resource, "service.name", "runprobe");
    attrs_set_string(arena, resource, "service.version", RUNPROBE_VERSION);
    attrs_set_string(arena, resource, "service.instance.id", id);
    attrs_set_string(arena, resource, "host.name", host);
    attrs_set_string(arena, resource, "host.arch",
                     strcmp(system.machine, "x86_64") ? "arm64" : "amd64");
    attrs_set_string(arena, resource, "os.type", "linux");
    attrs_set_string(arena, resource, "os.version", system.release);
    attrs_set_string(arena, resource, "k8s.cluster.name", settings->cluster_name);
    attrs_set_string(arena, resource, "k8s.node.name", instance ? NULL : settings->node_name);
    attrs_set_int(arena, resource, "runprobe.host.cpus", sysconf(_SC_NPROCESSORS_ONLN));
    attrs_set_all(arena, resource, &outputs->config.resource);
}

static void withhold(const struct settings *settings, struct arena *arena, struct span *span)
{
    span_withhold(arena, span,
                  (struct withheld){.dns_names = !settings->collect_dns_names,
                                    .addresses = !settings->collect_addresses,
                                    .stacks = !settings->collect_stacks});
}

static void emit_span(void *context, const struct trace_id *run, int64_t slice,
                      const struct span *whole)
{
    struct outputs *outputs = context;
    AUTO_ARENA arena = {0};
    struct span span = *whole;
    struct error error;

    /* A digest can sum windows that were stored under other settings. */
    withhold(outputs->settings, &arena, &span);
    if (arena.failed) {
        log_warn("out of memory: a span is lost");
        return;
    }
    bool failed =
        otlp_sender_store_span(outputs->sender, outputs->store, run, slice, &span, &error) < 0;

    if (failed && !outputs->store_failing)
        log_warn("%s", error.text);
    outputs->store_failing = failed;
}

static void read_stored(void *context, const struct trace_id *run, int64_t slice, const char *pod,
                        span_visitor visitor, void *visitor_context)
{
    struct span_source *stored = ((struct outputs *)context)->stored;
    const char *const pods[] = {pod, NULL};
    size_t damaged = 0;
    struct error error;

    source_store_narrow(stored, pod ? pods : NULL);
    int result = stored->read_trace(stored, run, slice, visitor, visitor_context, &damaged, &error);
    source_store_narrow(stored, NULL);
    if (result < 0 && result != -ENOENT)
        log_debug("%s", error.text);
}

static const struct pod_identity *find_pod(void *context, const char *uid)
{
    const struct outputs *outputs = context;

    return outputs->pods ? pod_table_find(outputs->pods, uid) : NULL;
}

static int by_run(const void *left, const void *right)
{
    const struct store_file *a = left, *b = right;

    return memcmp(&a->run, &b->run, sizeof(a->run)) ?: COMPARE(b->slice, a->slice);
}

/* Only a run that has slices can have an open digest. */
static void list_runs_to_recall(struct outputs *outputs, const char *store)
{
    AUTO(close) int fd = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO(free) struct store_file *files = NULL;
    size_t count = 0;

    if (fd < 0 || store_dir_list(fd, NULL, &files, &count) < 0 || count == 0)
        return;
    qsort(files, count, sizeof(*files), by_run);
    for (size_t i = 1; i < count; i++)
        if (files[i].slice == STORE_RUN_TRACE &&
            memcmp(&files[i].run, &files[i - 1].run, sizeof(files->run)) == 0 &&
            ARENA_APPEND(&outputs->arena, outputs->to_recall, outputs->to_recall_count))
            outputs->to_recall[outputs->to_recall_count - 1] = files[i].run;
}

/* `store` is NULL but for the agent, which alone takes up the digests of an earlier self. */
static int plan_traces(struct outputs *outputs, const char *store, struct error *error)
{
    const struct settings *settings = outputs->settings;
    const struct trace_plan_options options = {
        .head_ns = settings->trace_head_ns,
        .window_ns = settings->window_ns,
        .digest_events = settings->digest_events,
        .max_pods = PODS_A_CGROUP * settings->max_cgroups,
        .instance = attrs_string(&outputs->resource, "service.instance.id"),
        .emit = emit_span,
        .read = store ? read_stored : NULL,
        .find_pod = find_pod,
        .context = outputs,
    };

    if (store && source_store_new((const char *const[]){store, NULL}, &outputs->stored) < 0)
        return error_no_memory(error);
    if (store)
        list_runs_to_recall(outputs, store);
    return trace_plan_new(&options, &outputs->plan) < 0 ? error_no_memory(error) : 0;
}

/* A full disk can pass, and spans are sent from memory meanwhile. */
static int open_store(struct outputs *outputs, const char *store, struct error *error)
{
    uint64_t max_bytes = outputs->settings->store_max_bytes;
    int result = store_open(store, max_bytes, &outputs->store, error);

    if (result == -ENOSPC || result == -EDQUOT || (result < 0 && outputs->only_run)) {
        log_warn("spans are not being stored: %s", error->text);
        outputs->store_failing = true;
        result = store_new(store, max_bytes, &outputs->store, error);
    }
    if (result == 0 && outputs->only_run)
        store_set_patience(outputs->store, EXEC_STORE_PATIENCE_NS);
    else if (result == 0)
        store_recount(outputs->store);
    return result;
}

/* The job of an exec has OTEL_* variables of its own, and they need not suit us. */
static int do_without_export(struct outputs *outputs, int result, const struct error *error)
{
    if (result == 0 || !outputs->only_run)
        return result;
    log_warn("nothing is being exported: %s", error->text);
    memset(outputs->config.targets, 0, sizeof(outputs->config.targets));
    return 0;
}

int outputs_open(struct outputs *outputs, const struct settings *settings, const char *store,
                 const char *instance, struct error *error)
{
    int result = do_without_export(outputs, otlp_config_load(&outputs->config, error), error);

    outputs->settings = settings;
    if (result < 0)
        return result;
    if (outputs->config.has_log_level && !settings->verbose)
        log_set_level(outputs->config.log_level);
    describe_agent(outputs, instance);
    if (outputs->arena.failed)
        return error_no_memory(error);
    return open_store(outputs, store, error)
               ?: plan_traces(outputs, instance ? NULL : store, error);
}

int outputs_start(struct outputs *outputs, struct error *error)
{
    struct store_name table = outputs->only_run ? unsent_table_of_run(outputs->only_run)
                              : outputs->stored ? UNSENT_OF_AGENT
                                                : UNSENT_OF_BALANCE;
    int result = otlp_sender_new(&outputs->config, &outputs->sender, error);

    if (result < 0 && do_without_export(outputs, result, error) == 0)
        result = otlp_sender_new(&outputs->config, &outputs->sender, error);
    if (result == 0 && otlp_sender_replay_from(outputs->sender, outputs->store, table,
                                               outputs->settings->replay_rate) < 0)
        return error_no_memory(error);
    return result;
}

void outputs_emit_window(void *context, struct window *window)
{
    struct outputs *outputs = context;
    char url[1024];
    struct window_context made = {&outputs->resource, outputs->why_off, .run_url = url};
    AUTO_ARENA arena = {0};
    struct span span;

    run_url(url, sizeof(url), outputs->settings->polyaxon_url, &window->pod->run);
    run_id_to_trace(window->pod->run.id, made.trace_id.bytes);
    uint64_t span_id = random_id();
    memcpy(made.span_id.bytes, &span_id, sizeof(span_id));
    window_to_span(window, &made, &arena, &span);
    withhold(outputs->settings, &arena, &span);
    if (arena.failed) {
        log_warn("out of memory: a window of run %s is lost", window->pod->run.id);
        return;
    }
    if (outputs->observe)
        outputs->observe(outputs->observer, &span);
    trace_plan_add(outputs->plan, &arena, &span);
    if (outputs->series)
        series_table_add_exemplars(outputs->series, window->pod->namespace,
                                   window->pod->workload_class, &span);
}

void outputs_tick(struct outputs *outputs)
{
    uint64_t deadline_ns = clock_monotonic_ns() + REBUILD_NS_A_TICK, now_ns = clock_wall_ns();

    otlp_sender_tick(outputs->sender);
    if (!outputs->stored)
        return;
    while (clock_monotonic_ns() < deadline_ns) {
        if (trace_plan_catch_up(outputs->plan, now_ns))
            continue;
        if (!outputs->to_recall_count)
            break;
        trace_plan_recall(outputs->plan, &outputs->to_recall[--outputs->to_recall_count], now_ns);
    }
    trace_plan_expire(outputs->plan, now_ns);
}

void outputs_flush(struct outputs *outputs)
{
    struct error error;
    char id[2 * sizeof(struct trace_id) + 1];

    if (otlp_sender_flush(outputs->sender, FLUSH_NS, &error) < 0)
        log_warn("%s", error.text);
    if (!outputs->only_run || !otlp_sender_spans_left(outputs->sender))
        return;
    hex_encode(id, outputs->only_run->bytes, sizeof(*outputs->only_run));
    log_warn("`runprobe send %s` sends them", id);
}

void outputs_done(struct outputs *outputs)
{
    trace_plan_free(TAKE(outputs->plan));
    span_source_free(TAKE(outputs->stored));
    otlp_sender_free(TAKE(outputs->sender));
    store_free(TAKE(outputs->store));
    otlp_config_done(&outputs->config);
    arena_done(&outputs->arena);
}
