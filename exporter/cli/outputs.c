#include "exporter/cli/outputs.h"

#include <string.h>
#include <sys/utsname.h>

#include "exporter/base/clock.h"
#include "exporter/base/random.h"
#include "mapping/run_id.h"

#define FLUSH_NS (5 * NS_PER_S)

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

int outputs_open(struct outputs *outputs, const struct settings *settings, const char *store,
                 const char *instance, struct error *error)
{
    int result = otlp_config_load(&outputs->config, error);

    outputs->settings = settings;
    if (result < 0)
        return result;
    if (outputs->config.has_log_level && !settings->verbose)
        log_set_level(outputs->config.log_level);
    describe_agent(outputs, instance);
    if (outputs->arena.failed)
        return error_no_memory(error);
    return store_open(store, settings->store_max_bytes, &outputs->store, error)
               ?: otlp_sender_new(&outputs->config, &outputs->sender, error);
}

static void store_span(struct outputs *outputs, const struct span *span)
{
    struct error error;
    bool failed = store_append(outputs->store, &span->trace_id, STORE_RUN_TRACE, span, &error) < 0;

    if (failed && !outputs->store_failing)
        log_warn("%s", error.text);
    outputs->store_failing = failed;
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
    if (arena.failed) {
        log_warn("out of memory: a window of run %s is lost", window->pod->run.id);
        return;
    }
    store_span(outputs, &span);
    otlp_sender_add_span(outputs->sender, &span);
    if (outputs->observe)
        outputs->observe(outputs->observer, &span);
}

void outputs_flush(struct outputs *outputs)
{
    struct error error;

    if (otlp_sender_flush(outputs->sender, FLUSH_NS, &error) < 0)
        log_warn("%s", error.text);
}

void outputs_done(struct outputs *outputs)
{
    otlp_sender_free(TAKE(outputs->sender));
    store_free(TAKE(outputs->store));
    otlp_config_done(&outputs->config);
    arena_done(&outputs->arena);
}
