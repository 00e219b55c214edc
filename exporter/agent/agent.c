#include <fcntl.h>

#include "exporter/agent/agent.h"
#include "exporter/agent/cluster.h"
#include "exporter/agent/privileges.h"
#include "exporter/agent/recorder.h"
#include "exporter/agent/status_server.h"
#include "exporter/base/caller.h"
#include "exporter/base/exit.h"
#include "exporter/base/signals.h"
#include "exporter/otlp/prometheus.h"

struct agent {
    struct recorder recorder;
    struct kube_config *cluster; /* until the pod watch takes it */
    bool cluster_can_be_reloaded;
    struct status_server *server;
};

static bool is_ready(void *context)
{
    const struct recorder *recorder = context;

    for (int i = 0; i < USUAL_SIGNALS; i++)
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

/* A fault of the host is borne with --stay-up. A mistake in the settings never is. */
static int attach(struct recorder *recorder, struct error *error)
{
    const struct settings *settings = recorder->settings;
    const char *store = settings->store ?: AGENT_STORE;
    struct error why;
    int host = probes_check_host(&why)
                   ?: cgroup_mounts_find(settings->cgroup_root, &recorder->mounts, &why);

    if (host == 0 || settings->stay_up) {
        int result = outputs_open(&recorder->outputs, settings, store, NULL, error);
        if (result < 0)
            return result;
    }
    host = host ?: recorder_attach(recorder, &why);
    if (host < 0 && !settings->stay_up)
        return error_set(error, host, "%s", why.text);
    return host < 0 && recorder_attach_nothing(recorder, &why) < 0 ? error_no_memory(error) : 0;
}

/* Leaves `cluster` NULL outside one. */
static int find_cluster(struct agent *agent, struct error *error)
{
    const char *kubeconfig = agent->recorder.settings->kubeconfig;
    int result = kube_config_load(kubeconfig, &agent->cluster, error);
    AUTO(kube_config_free)
    struct kube_config *reloaded = result == 0 ? kube_config_reload(agent->cluster) : NULL;

    agent->cluster_can_be_reloaded = reloaded;
    return result == -ENOENT && !kubeconfig ? 0 : result;
}

static int open_listener(struct agent *agent, struct error *error)
{
    const struct status_handlers handlers = {is_ready, write_metrics, &agent->recorder,
                                             agent->recorder.settings->private_metrics};

    return status_server_new(agent->recorder.loop.base, agent->recorder.settings->listen, &handlers,
                             &agent->server, error);
}

static bool is_denied(const char *path)
{
    return path && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0 && errno == EACCES;
}

/* Credentials are read again for each request. */
static bool can_go_on(void *context)
{
    const struct agent *agent = context;
    const struct outputs *outputs = &agent->recorder.outputs;
    AUTO(kube_config_free)
    struct kube_config *reloaded = agent->cluster ? kube_config_reload(agent->cluster) : NULL;

    for (int signal = 0; signal < OTLP_SIGNAL_COUNT; signal++) {
        const struct http_tls *tls = &outputs->config.targets[signal].tls;
        if (is_denied(tls->ca_file) || is_denied(tls->certificate_file) || is_denied(tls->key_file))
            return false;
    }
    return probes_can_be_read(agent->recorder.probes) && store_is_permitted(outputs->store) &&
           (reloaded || !agent->cluster_can_be_reloaded);
}

static int drop_privileges(struct agent *agent, struct error *error)
{
    /* User stacks are named from the files that other users' processes have mapped. */
    uint64_t for_user_stacks = CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_DAC_READ_SEARCH);

    return privileges_drop(agent->recorder.probe_options.user_stacks ? for_user_stacks : 0,
                           can_go_on, agent, error);
}

static int watch_pods(struct agent *agent, struct error *error)
{
    struct recorder *recorder = &agent->recorder;

    if (!agent->cluster)
        return 0;
    return cluster_watch(TAKE(agent->cluster), recorder->settings, &recorder->watch, error);
}

static int serve(struct agent *agent, int signal_fd, struct error *error)
{
    struct recorder *recorder = &agent->recorder;

    event_loop_watch(&recorder->loop, signal_fd, on_stop_signal, recorder->loop.base);
    if (recorder->loop.failed)
        return error_no_memory(error);
    if (!recorder->watch && is_ready(recorder))
        log_warn("no cluster was found, so only Slurm jobs can be runs; give --kubeconfig");
    log_info("watching %s; listening on %s", is_ready(recorder) ? recorder->mounts.root : "nothing",
             status_server_address(agent->server));
    event_base_dispatch(recorder->loop.base);
    recorder_finish(recorder);
    return 0;
}

static void agent_done(struct agent *agent)
{
    status_server_free(agent->server);
    kube_config_free(agent->cluster);
    recorder_done(&agent->recorder);
}

int command_agent(const struct settings *settings)
{
    AUTO(close) int signal_fd = signals_to_fd((const int[]){SIGINT, SIGTERM, 0});
    __attribute__((cleanup(agent_done))) struct agent agent = {.recorder.settings = settings};
    struct error error;

    int result = attach(&agent.recorder, &error) ?: find_cluster(&agent, &error) ?: open_listener(&agent, &error);
    /* No thread has started yet, so each will inherit what is left. */
    result = result ?: drop_privileges(&agent, &error) ?: watch_pods(&agent, &error) ?: recorder_start(&agent.recorder, &error) ?: serve(&agent, signal_fd, &error);
    return result < 0 ? command_fail(&error) : EXIT_DONE;
}
