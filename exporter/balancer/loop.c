#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "exporter/agent/status_server.h"
#include "exporter/balancer/control.h"
#include "exporter/balancer/guard.h"
#include "exporter/balancer/loop.h"
#include "exporter/balancer/rations.h"
#include "exporter/balancer/telemetry.h"
#include "exporter/balancer/workloads.h"
#include "exporter/base/caller.h"
#include "exporter/base/event_loop.h"
#include "exporter/base/exit.h"
#include "exporter/base/signals.h"
#include "exporter/otlp/prometheus.h"
#include "exporter/probe/probes.h"

/* A pod's change brings a scan sooner. */
enum { TICKS_PER_SCAN = 10 };

/* A guard may be putting values back. */
#define LOCK_PATIENCE_NS NS_PER_S

struct balance_loop {
    struct balancer balancer;
    struct event_loop events;
    struct status_server *server;
    struct event *review_timer;
    uint64_t ticks;
    int guard_fd;
    bool ready;
};

LOOP_CALLBACK(on_review)
{
    struct balance_loop *loop = context;
    uint64_t next_ns = rations_review(&loop->balancer);

    if (loop->balancer.contention) {
        contention_read(loop->balancer.contention);
        uint64_t cpu_ns = control_review(&loop->balancer);
        next_ns = MIN(next_ns, cpu_ns);
    }
    timer_set(loop->review_timer, next_ns - MIN(clock_monotonic_ns(), next_ns));
}

LOOP_CALLBACK(on_tick)
{
    struct balance_loop *loop = context;
    struct balancer *balancer = &loop->balancer;
    struct pod_watch_stats watch = {.synced = true};
    struct workload *workload;

    if (balancer->watch) {
        pod_watch_stats(balancer->watch, &watch);
        pod_table_expire(balancer->pods, clock_wall_ns());
    }
    if (loop->ticks++ % TICKS_PER_SCAN == 0 || balancer->scan_wanted || !balancer->watch)
        workloads_scan(balancer);
    loop->ready = watch.synced;
    DL_FOREACH (balancer->workloads, workload)
        telemetry_write_span(balancer, workload, false);
    writer_tick(balancer->outputs.writer);
}

LOOP_CALLBACK(on_renewal)
{
    const struct balancer *balancer = &((struct balance_loop *)context)->balancer;

    guard_renew(&balancer->knobs, balancer->policy.hold_ns);
}

LOOP_CALLBACK(on_pods)
{
    struct balancer *balancer = &((struct balance_loop *)context)->balancer;

    pod_watch_drain(balancer->watch, balancer->pods, clock_wall_ns());
    balancer->scan_wanted = true;
}

LOOP_CALLBACK(on_metrics)
{
    struct balancer *balancer = &((struct balance_loop *)context)->balancer;
    AUTO_ARENA arena = {0};
    struct metric_set metrics;

    telemetry_fill_metrics(balancer, &arena, &metrics);
    if (!arena.failed)
        otlp_sender_add_metrics(balancer->outputs.sender, &metrics);
}

LOOP_CALLBACK(on_stop)
{
    event_base_loopbreak(((struct balance_loop *)context)->events.base);
}

static bool is_ready(void *context)
{
    return ((const struct balance_loop *)context)->ready;
}

static int write_metrics(void *context, FILE *out)
{
    AUTO_ARENA arena = {0};
    struct metric_set metrics;

    telemetry_fill_metrics(&((struct balance_loop *)context)->balancer, &arena, &metrics);
    return arena.failed ? -ENOMEM : prometheus_write(&metrics, out);
}

static int make_loop(struct balance_loop *loop, int signal_fd, struct error *error)
{
    struct balancer *balancer = &loop->balancer;
    struct event_loop *events = &loop->events;

    if (event_loop_open(events, true) < 0)
        return error_no_memory(error);
    loop->review_timer = event_loop_timer(events, 1, on_review, loop);
    if (balancer->contention)
        event_loop_watch(events, contention_fd(balancer->contention), on_review, loop);
    event_loop_timer(events, NS_PER_S, on_tick, loop);
    event_loop_watch(events, signal_fd, on_stop, loop);
    if (balancer->settings->apply)
        event_loop_timer(events, guard_renewal_ns(balancer->policy.hold_ns), on_renewal, loop);
    if (balancer->watch)
        event_loop_watch(events, pod_watch_fd(balancer->watch), on_pods, loop);
    if (otlp_sender_wants_metrics(balancer->outputs.sender))
        event_loop_timer(events, balancer->outputs.config.metric_interval_ns, on_metrics, loop);
    return events->failed ? error_no_memory(error) : 0;
}

static int find_cpu_tree(struct balancer *balancer, struct error *error)
{
    struct cgroup_mounts *mounts = &balancer->mounts;
    struct knobs *knobs = &balancer->knobs;
    int result = cgroup_mounts_find(balancer->settings->cgroup_root, mounts, error);

    knobs->v1 = mounts->v1[V1_CPU][0];
    snprintf(knobs->mount, sizeof(knobs->mount), "%.*s",
             knobs->v1 ? (int)sizeof(mounts->v1[V1_CPU]) : (int)mounts->mount_length,
             knobs->v1 ? mounts->v1[V1_CPU] : mounts->root);
    return result;
}

static int restore_leftovers(struct balancer *balancer, struct error *error)
{
    const struct settings *settings = balancer->settings;
    struct knobs *knobs = &balancer->knobs;
    char path[PATH_MAX];
    struct stat tree;

    if (!settings->apply && !settings->restore) {
        snprintf(path, sizeof(path), "%s/" JOURNAL_NAME, settings->state_dir);
        if (access(path, F_OK) == 0)
            log_warn("%s lists changed values; unless another balance is running, put them back "
                     "with --restore",
                     path);
        return 0;
    }
    if (stat(knobs->mount, &tree) < 0)
        return error_set(error, -errno, "cannot use %s: %s", knobs->mount, strerror(errno));
    int result =
        journal_open(&knobs->journal, settings->state_dir, tree.st_ino, LOCK_PATIENCE_NS, error)
            ?: knobs_restore(knobs, "", error);
    if (result > 0 || (result == 0 && settings->restore))
        log_info("values put back from %s: %d", settings->state_dir, result);
    return MIN(result, 0);
}

static int watch_pods(struct balancer *balancer, struct error *error)
{
    const struct settings *settings = balancer->settings;
    const struct pod_watch_options options = {
        .node_name = settings->node_name,
        .rules = {settings->platforms, settings->labels,
                  .kept_labels = balancer->policy.label_keys},
    };
    struct kube_config *config = NULL;

    if (!policy_selects_pods(&balancer->policy))
        return 0;
    if (pod_table_new(settings->max_cgroups, &balancer->pods) < 0)
        return error_no_memory(error);
    int result = kube_config_load(settings->kubeconfig, &config, error);
    if (result == -ENOENT && !settings->kubeconfig)
        return error_set(error, result,
                         "the policy selects pods, but no cluster was found; give --kubeconfig");
    return result ?: pod_watch_new(config, &options, &balancer->watch, error);
}

static int open_outputs(struct balancer *balancer, struct error *error)
{
    const struct settings *settings = balancer->settings;
    struct outputs *outputs = &balancer->outputs;
    int result = outputs_open(outputs, settings, settings->store ?: AGENT_STORE, "balance", error);

    attrs_set_string(&outputs->arena, &outputs->resource, "k8s.node.name", settings->node_name);
    return result ?: outputs_start(outputs, error);
}

static int start_probes(struct balancer *balancer, struct error *error)
{
    const struct balance_policy *policy = &balancer->policy;
    int result = 0;

    if (policy_balances(policy, RESOURCE_CPU))
        result = contention_start(balancer->mounts.root, policy_least_target_ns(policy),
                                  control_on_contention, balancer, &balancer->contention, error);
    if (result == 0 && policy_balances(policy, RESOURCE_NETWORK))
        result = egress_start(balancer->mounts.root, balancer->settings->apply, &balancer->egress,
                              error);
    return result;
}

static int start(struct balance_loop *loop, int signal_fd, struct error *error)
{
    struct balancer *balancer = &loop->balancer;
    const struct status_handlers handlers = {is_ready, write_metrics, loop,
                                             balancer->settings->private_metrics};

    balancer->started_wall_ns = clock_wall_ns();
    if (balancer->settings->apply &&
        (loop->guard_fd = guard_start(balancer->settings, &balancer->knobs, error)) < 0)
        return loop->guard_fd;
    return workloads_resolve_policy(balancer, error)
               ?: probes_check_host(error)
               ?: open_outputs(balancer, error)
               ?: watch_pods(balancer, error)
               ?: start_probes(balancer, error)
               ?: make_loop(loop, signal_fd, error)
               ?: status_server_new(loop->events.base, balancer->settings->listen, &handlers, &loop->server,
                                    error);
}

static int run(struct balance_loop *loop, struct error *error)
{
    struct balancer *balancer = &loop->balancer;
    bool apply = balancer->settings->apply;

    on_tick(-1, 0, loop);
    if (apply)
        on_renewal(-1, 0, loop);
    log_info("%s; listening on %s",
             apply ? "balancing" : "changing nothing, since --apply was not given",
             status_server_address(loop->server));
    event_base_dispatch(loop->events.base);

    workloads_clear(balancer);
    int result = apply ? knobs_restore(&balancer->knobs, "", error) : 0;
    journal_close(&balancer->knobs.journal);
    if (otlp_sender_wants_metrics(balancer->outputs.sender))
        on_metrics(-1, 0, loop);
    outputs_flush(&balancer->outputs);
    return result;
}

static void balance_loop_done(struct balance_loop *loop)
{
    struct balancer *balancer = &loop->balancer;

    status_server_free(loop->server);
    event_loop_done(&loop->events);
    contention_free(balancer->contention);
    egress_free(balancer->egress);
    pod_watch_free(balancer->watch);
    pod_table_free(balancer->pods);
    outputs_done(&balancer->outputs);
    journal_close(&balancer->knobs.journal);
    close_at_exit(&loop->guard_fd);
    arena_done(&balancer->arena);
}

int command_balance(const struct settings *settings)
{
    AUTO(close) int signal_fd = signals_to_fd((const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0});
    __attribute__((cleanup(balance_loop_done))) struct balance_loop loop = {
        .balancer = {settings, .knobs.journal = JOURNAL_CLOSED}, .guard_fd = -1};
    struct error error;

    if (find_cpu_tree(&loop.balancer, &error) < 0)
        return command_fail(&error);
    if (settings->guard) {
        guard_run(settings->state_dir, &loop.balancer.knobs, signal_fd);
        return EXIT_DONE;
    }
    if (restore_leftovers(&loop.balancer, &error) < 0)
        return command_fail(&error);
    if (!settings->restore && (start(&loop, signal_fd, &error) < 0 || run(&loop, &error) < 0))
        return command_fail(&error);
    return EXIT_DONE;
}
