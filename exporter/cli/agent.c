#include "exporter/cli/caller.h"
#include "exporter/cli/commands.h"
#include "exporter/cli/recorder.h"
#include "exporter/cli/signals.h"
#include "exporter/cli/status_server.h"
#include "exporter/otlp/prometheus.h"

static bool is_ready(void *context)
{
    const struct recorder *recorder = context;

    for (int i = 0; i < SIGNAL_COUNT; i++)
        if (!probes_why_off(recorder->probes)[i])
            return true;
    return false;
}

static int write_metrics(void *context, FILE *out)
{
    AUTO_ARENA arena = {0};
    struct metric_set metrics;

    recorder_snapshot(context, &arena, &metrics);
    return arena.failed ? -ENOMEM : prometheus_write(&metrics, out);
}

LOOP_CALLBACK(on_stop_signal)
{
    event_base_loopbreak(context);
}

static int watch_pods(struct recorder *recorder, struct error *error)
{
    const struct settings *settings = recorder->settings;
    struct kube_config *config = NULL;
    int result = kube_config_load(settings->kubeconfig, &config, error);

    if (result == -ENOENT && !settings->kubeconfig)
        return 0;
    return result ?: pod_watch_start(config, settings->node_name, &recorder->watch, error);
}

static int serve(struct recorder *recorder, int signal_fd, struct error *error)
{
    const struct status_handlers handlers = {is_ready, write_metrics, recorder};
    AUTO(status_server_free) struct status_server *server = NULL;
    int result =
        status_server_new(recorder->loop, recorder->settings->listen, &handlers, &server, error);

    if (result < 0)
        return result;
    if (recorder_watch(recorder, signal_fd, on_stop_signal, recorder->loop) < 0)
        return error_no_memory(error);
    if (!recorder->watch && is_ready(recorder))
        log_warn("no cluster was found, so there will be metrics but no runs; give --kubeconfig");
    log_info("watching %s; listening on %s", is_ready(recorder) ? recorder->mounts.root : "nothing", status_server_address(server));
    event_base_dispatch(recorder->loop);
    recorder_finish(recorder);
    return 0;
}

/* A fault of the host is borne with --stay-up. A mistake in the settings never is. */
static int attach(struct recorder *recorder, struct error *error)
{
    const struct settings *settings = recorder->settings;
    struct error why;
    int host = probes_check_host(&why) ?: cgroup_mounts_find(settings->cgroup_root, &recorder->mounts, &why);

    if (host == 0 || settings->stay_up) {
        int result = outputs_open(&recorder->outputs, settings, settings->store ?: AGENT_STORE, NULL, error);
        if (result < 0)
            return result;
    }
    host = host ?: recorder_attach(recorder, &why);
    if (host < 0 && !settings->stay_up)
        return error_set(error, host, "%s", why.text);
    return host < 0 && recorder_attach_nothing(recorder, &why) < 0 ? error_no_memory(error) : 0;
}

int command_agent(const struct settings *settings)
{
    AUTO(close) int signal_fd = signals_to_fd((const int[]){SIGINT, SIGTERM, 0});
    __attribute__((cleanup(recorder_done))) struct recorder recorder = {.settings = settings};
    struct error error;

    if (attach(&recorder, &error) < 0 ||
        watch_pods(&recorder, &error) < 0 || recorder_start(&recorder, &error) < 0 ||
        serve(&recorder, signal_fd, &error) < 0)
        return command_fail(&error);
    return EXIT_DONE;
}
