#include "exporter/balancer/telemetry.h"

#include <string.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/model/slice.h"

static const struct metric
    actions_metric = {"runprobe.balance.actions", "{action}", "Changes of restraint",
                      .kind = METRIC_COUNTER, .integral = true},
    workloads_metric = {"runprobe.balance.workloads", "{workload}", "Pods and cgroups in a class",
                        .kind = METRIC_GAUGE, .integral = true},
    restrained_metric = {"runprobe.balance.restrained", "{workload}", "Those under restraint now",
                         .kind = METRIC_GAUGE, .integral = true},
    contention_metric = {"runprobe.balance.contention.time", "s",
                         "Time for which the class held a CPU while the protected waited too long",
                         .kind = METRIC_COUNTER},
    failures_metric = {"runprobe.balance.failures", "{occurrence}",
                       "What could not be done, by cause", .kind = METRIC_COUNTER,
                       .integral = true};

static const char *const verbs[][ACTION_COUNT] = {
    {"would restrain", "would tighten", "would ease", "would release"},
    {"restrained", "tightened", "eased", "released"},
};

static void say(const struct balancer *balancer, const struct workload *workload,
                const struct workload *waiter, const struct action *action, bool new_step)
{
    const char *verb = verbs[balancer->settings->apply][action->kind];
    char how[48];

    if (action->step == STEP_QUOTA)
        snprintf(how, sizeof(how), "a quota of %.3g cores", action->quota_cores);
    else if (action->step == STEP_IDLE)
        snprintf(how, sizeof(how), "cpu.idle");
    else
        snprintf(how, sizeof(how), "1/%d of its weight", 1 << workload->restraint.weighting);
    if (action->kind == ACTION_RELEASE)
        log_info("%s %s", verb, workload->label);
    else if (action->kind == ACTION_RESTRAIN && waiter)
        log_info("%s %s with %s: %s queued %.1f ms behind it", verb, workload->label, how,
                 waiter->label, 1000 * seconds_of(action->wait_ns));
    else
        log_write(new_step ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "%s %s to %s", verb, workload->label,
                  how);
}

static struct action action_of(enum balance_action kind, const struct workload *workload,
                               const struct restraint *restraint, uint64_t wait_ns, uint64_t now_ns)
{
    return (struct action){kind,
                           now_ns,
                           restraint_step(restraint),
                           workload->class->name,
                           restraint->quota_cores,
                           .wait_ns = kind == ACTION_RESTRAIN ? wait_ns : 0};
}

void telemetry_note_action(struct balancer *balancer, struct workload *workload,
                           const struct restraint *before, uint64_t wait_ns, uint64_t now_ns)
{
    const struct restraint *after = &workload->restraint;
    enum balance_action kind = restraint_action(before, after);
    const struct workload *first_waiter = NULL;
    bool applied = balancer->settings->apply;

    if (kind == ACTION_NONE)
        return;
    struct action action =
        action_of(kind, workload, after->active ? after : before, wait_ns, now_ns);
    balancer->actions[workload->class - balancer->policy.classes][kind][action.step]++;
    for (size_t i = 0; i < workload->waiter_count; i++) {
        struct workload *waiter = workloads_find(balancer, workload->waiters[i].id);
        first_waiter = first_waiter ?: waiter;
        if (waiter && applied)
            action_log_add(&waiter->log, &action);
    }
    say(balancer, workload, first_waiter, &action, action.step != restraint_step(before));
    if (!applied)
        return;
    action.other_class = first_waiter ? first_waiter->class->name : NULL;
    action_log_add(&workload->log, &action);
    action_log_set_restraint(&workload->log, after, now_ns);
}

static void say_ration(const struct balancer *balancer, const struct workload *workload,
                       const struct workload *waiter, enum resource resource,
                       const struct action *action)
{
    static const char *const of_what[RATIONS] = {"MiB/s on the disk ", "MiB of page cache",
                                                 "MiB/s of egress"};
    const char *verb = verbs[balancer->settings->apply][action->kind];
    char why[sizeof(waiter->label) + 64] = "";

    if (action->kind == ACTION_RELEASE) {
        log_info("%s the %s of %s", verb, resource_name(resource), workload->label);
        return;
    }
    if (waiter && action->wait_ns)
        SAY(why, ": %s waited %.1f ms", waiter->label, 1000 * seconds_of(action->wait_ns));
    else if (waiter && action->kind == ACTION_RESTRAIN)
        SAY(why, ": %s lost pages that it needed again", waiter->label);
    log_info("%s %s to %.1f %s%s%s", verb, workload->label, (double)action->limit_bytes / (1 << 20),
             of_what[resource], workload->shares[resource].device, why);
}

void telemetry_note_ration(struct balancer *balancer, struct workload *workload,
                           enum resource resource, const struct ration *before, uint64_t wait_ns,
                           uint64_t now_ns)
{
    const struct ration *after = &workload->shares[resource].ration;
    struct action action = {ration_action(before, after), now_ns, STEP_RATION + resource,
                            workload->class->name, .limit_bytes = (uint64_t)after->limit};

    if (action.kind == ACTION_NONE)
        return;
    struct workload *waiter = workloads_find(balancer, workload->shares[resource].waiter);
    action.wait_ns = action.kind == ACTION_RESTRAIN && resource != RESOURCE_MEMORY ? wait_ns : 0;
    balancer->actions[workload->class - balancer->policy.classes][action.kind][action.step]++;
    say_ration(balancer, workload, waiter, resource, &action);
    if (!balancer->settings->apply)
        return;
    if (waiter)
        action_log_add(&waiter->log, &action);
    action.other_class = waiter ? waiter->class->name : NULL;
    action_log_add(&workload->log, &action);
    action_log_set_ration(&workload->log, resource, after->active, now_ns);
}

void telemetry_note_waiter(const struct balancer *balancer, const struct workload *workload,
                           struct workload *waiter, uint64_t wait_ns, uint64_t now_ns)
{
    struct action action =
        action_of(ACTION_RESTRAIN, workload, &workload->restraint, wait_ns, now_ns);

    if (balancer->settings->apply)
        action_log_add(&waiter->log, &action);
}

void telemetry_write_span(struct balancer *balancer, struct workload *workload, bool last)
{
    struct outputs *outputs = &balancer->outputs;
    const struct balance_class *class = workload->class;
    const struct run_identity *run = &workload->pod.run;
    const struct action_subject subject = {&workload->pod,
                                           class->name,
                                           balancer->settings->window_ns,
                                           class->role == ROLE_YIELDING,
                                           (double)class->floor_millicores / 1000,
                                           workload->own_limit_cores};
    uint64_t now_ns = clock_monotonic_ns();
    bool due =
        last ? workload->log.start_ns != 0 : action_log_is_due(&workload->log, &subject, now_ns);
    struct letter *letter = run->id[0] && due ? outputs_new_letter(&workload->pod) : NULL;

    if (!letter)
        return;
    slice_trace_id(&letter->run, BALANCE_SLICE, &letter->span.trace_id);
    attrs_set_all(&letter->arena, &letter->span.resource, &outputs->resource);
    action_log_to_span(&workload->log, &subject, now_ns, clock_wall_ns() - now_ns, &letter->arena,
                       &letter->span);
    outputs_post(outputs, letter);
}

struct metric_writer {
    const struct balancer *balancer;
    struct arena *arena;
    struct metric_set *set;
};

/* The labels end at the first NULL key. */
#define put(out, metric, value, class_name, ...)                                                   \
    metric_set_put((out)->arena, (out)->set, metric, (double)(value),                              \
                   LABELS("runprobe.balance.class", class_name, "runprobe.balance.mode",           \
                          (out)->balancer->settings->apply ? "apply" : "dry_run", __VA_ARGS__))

static bool is_restrained(const struct workload *workload)
{
    for (int i = 0; i < RATIONS; i++)
        if (workload->shares[i].ration.active)
            return true;
    return workload->restraint.active;
}

static void put_class(const struct metric_writer *out, size_t index)
{
    const struct balancer *balancer = out->balancer;
    const struct balance_class *class = &balancer->policy.classes[index];
    const struct workload *workload;
    int count = 0, restrained = 0;

    DL_FOREACH (balancer->workloads, workload) {
        count += workload->class == class;
        restrained += workload->class == class && is_restrained(workload);
    }
    put(out, &workloads_metric, count, class->name, NULL);
    if (class->role != ROLE_YIELDING)
        return;
    put(out, &restrained_metric, restrained, class->name, NULL);
    put(out, &contention_metric, seconds_of(balancer->held_ns[index]), class->name, NULL);
    for (int kind = 0; kind < ACTION_COUNT; kind++)
        for (int step = 0; step < STEP_COUNT; step++)
            if (policy_balances(&balancer->policy,
                                step < STEP_RATION ? RESOURCE_CPU : step - STEP_RATION))
                put(out, &actions_metric, balancer->actions[index][kind][step], class->name,
                    "runprobe.balance.action", balance_action_names[kind], "runprobe.balance.step",
                    balance_step_names[step]);
}

static void put_failure(const struct metric_writer *out, const char *cause, uint64_t count)
{
    put(out, &failures_metric, count, NULL, "runprobe.cause", cause);
}

void telemetry_fill_metrics(struct balancer *balancer, struct arena *arena,
                            struct metric_set *ret_set)
{
    static const char *const causes[FAILURE_COUNT] = {"overridden", "write", "tracking_full"};
    struct metric_writer out = {balancer, arena, .set = ret_set};
    struct pod_watch_stats watch = {0};

    *ret_set = (struct metric_set){balancer->outputs.resource, .time_ns = clock_wall_ns()};
    for (size_t i = 0; i < balancer->policy.class_count; i++)
        put_class(&out, i);
    for (int i = 0; i < FAILURE_COUNT; i++)
        put_failure(&out, causes[i], balancer->failures[i]);
    put_failure(&out, "ring_full",
                balancer->contention ? contention_lost(balancer->contention) : 0);
    if (balancer->watch)
        pod_watch_stats(balancer->watch, &watch);
    put_failure(&out, "kubernetes", watch.errors);
    metric_set_start_at(ret_set, balancer->started_wall_ns);
}
