#include "exporter/agent/outputs.h"

#include <malloc.h>
#include <sys/utsname.h>

#include "exporter/base/random.h"
#include "exporter/base/text.h"
#include "exporter/model/withhold.h"
#include "exporter/record/window_span.h"
#include "exporter/store/source.h"
#include "mapping/run_id.h"

#define FLUSH_NS (5 * NS_PER_S)
/* No job waits for the recorder of an exec, and many may queue behind one that makes room. */
#define EXEC_STORE_PATIENCE_NS (60 * NS_PER_S)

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

static enum privacy allowed_by(const struct settings *settings)
{
    return PRIVACY_OPEN | (settings->collect_dns_names ? PRIVACY_DNS_NAMES : 0) |
           (settings->collect_addresses ? PRIVACY_ADDRESSES : 0) |
           (settings->collect_stacks ? PRIVACY_STACKS : 0) |
           (settings->collect_paths ? PRIVACY_PATHS : 0);
}

/* On the writer's thread. */
static const struct pod_identity *find_pod(void *context, const char *uid)
{
    struct outputs *outputs = context;

    pthread_mutex_lock(&outputs->pods_lock);
    const struct pod_identity *pod = outputs->pods ? pod_table_find(outputs->pods, uid) : NULL;
    if (pod)
        outputs->found_pod = *pod;
    pthread_mutex_unlock(&outputs->pods_lock);
    return pod ? &outputs->found_pod : NULL;
}

static int start_writer(struct outputs *outputs, struct error *error)
{
    const struct settings *settings = outputs->settings;
    const struct writer_options options = {
        outputs->store,
        outputs->store_failing,
        outputs->sender,
        allowed_by(settings),
        .plan = {.head_ns = settings->trace_head_ns,
                 .window_ns = settings->window_ns,
                 .digest_events = settings->digest_events,
                 .max_pods = PODS_PER_CGROUP * settings->max_cgroups,
                 .instance = attrs_string(&outputs->resource, "service.instance.id"),
                 .stored = outputs->stored,
                 .find_pod = find_pod,
                 .pods_context = outputs},
    };
    int result = writer_new(&options, &outputs->writer);

    return result < 0
               ? error_set(error, result, "cannot start the store's writer: %s", strerror(-result))
               : 0;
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
    /* The agent alone takes up the digests of an earlier self. */
    if (outputs->arena.failed ||
        (!instance && source_store_new((const char *const[]){store, NULL}, &outputs->stored) < 0))
        return error_no_memory(error);
    return open_store(outputs, store, error);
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
    return result ?: start_writer(outputs, error);
}

struct letter *outputs_new_letter(const struct pod_identity *pod)
{
    struct letter *letter = calloc(1, sizeof(*letter));
    uint64_t span_id = random_id();

    if (!letter)
        return NULL;
    run_id_to_trace(pod->run.id, letter->run.bytes);
    memcpy(letter->span.span_id.bytes, &span_id, sizeof(span_id));
    TEXT_COPY(letter->namespace, pod->namespace);
    TEXT_COPY(letter->workload_class, pod->workload_class);
    return letter;
}

void outputs_post(struct outputs *outputs, struct letter *letter)
{
    span_withhold(&letter->arena, &letter->span, allowed_by(outputs->settings));
    if (letter->arena.failed) {
        log_warn("out of memory: a span is lost");
        letter_free(letter);
        return;
    }
    if (outputs->observe)
        outputs->observe(outputs->observer, &letter->span);
    writer_post(outputs->writer, letter);
}

static void take_written(struct outputs *outputs)
{
    for (struct letter *letter; (letter = writer_take_written(outputs->writer));) {
        series_table_add_exemplars(outputs->series, letter->namespace, letter->workload_class,
                                   &letter->span);
        letter_free(letter);
        outputs->lately_written++;
    }
}

void outputs_emit_window(void *context, struct window *window)
{
    struct outputs *outputs = context;
    struct letter *letter = outputs_new_letter(window->pod);
    char url[1024];

    if (!letter)
        return;
    const struct window_context made = {
        &outputs->resource,     outputs->why_off,           url, letter->run, letter->span.span_id,
        outputs->why_no_frames, outputs->settings->syscalls};
    run_url(url, sizeof(url), outputs->settings->polyaxon_url, &window->pod->run);
    window_to_span(window, &made, &letter->arena, &letter->span);
    letter->is_window = true;
    outputs_post(outputs, letter);
    take_written(outputs);
}

void outputs_note_written(struct outputs *outputs)
{
    enum { BURST = 16 };

    take_written(outputs);
    /* Or the largest burst of windows would stay in the agent's memory for good. */
    if (TAKE_OR(outputs->lately_written, 0) > BURST)
        malloc_trim(0);
}

void outputs_flush(struct outputs *outputs)
{
    struct error error;
    char id[2 * sizeof(struct trace_id) + 1];

    writer_wait(outputs->writer);
    if (otlp_sender_flush(outputs->sender, FLUSH_NS, &error) < 0)
        log_warn("%s", error.text);
    if (!outputs->only_run || !otlp_sender_spans_left(outputs->sender))
        return;
    hex_encode(id, outputs->only_run->bytes, sizeof(*outputs->only_run));
    log_warn("`runprobe send %s` sends them", id);
}

void outputs_done(struct outputs *outputs)
{
    writer_free(TAKE(outputs->writer));
    span_source_free(TAKE(outputs->stored));
    otlp_sender_free(TAKE(outputs->sender));
    store_free(TAKE(outputs->store));
    otlp_config_done(&outputs->config);
    arena_done(&outputs->arena);
}
