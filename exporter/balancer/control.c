#include "exporter/balancer/control.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "exporter/balancer/telemetry.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "mapping/cgroup_limits.h"

#define CHECK_INTERVAL_NS NS_PER_S

/* Since `*total_ns` was last read. The v2 tree counts this even without the cpu controller. */
static uint64_t cpu_used_ns(struct balancer *balancer, const struct workload *workload,
                            uint64_t *total_ns)
{
    char path[PATH_MAX + 16], text[64];
    uint64_t before_ns = *total_ns, used_us;

    snprintf(path, sizeof(path), "%s/cpu.stat", workload->path);
    if (file_read_at(AT_FDCWD, path, text, sizeof(text)) < 0 ||
        sscanf(text, "usage_usec %" SCNu64, &used_us) != 1) {
        balancer->scan_wanted = true;
        return 0;
    }
    *total_ns = used_us * NS_PER_US;
    return *total_ns - MIN(before_ns, *total_ns);
}

static struct restraint_terms terms_of(const struct balancer *balancer,
                                       const struct workload *workload)
{
    return (struct restraint_terms){balancer->policy.hold_ns, balancer->policy.cool_down_ns,
                                    (double)workload->class->floor_millicores / 1000,
                                    .dry_run = !balancer->settings->apply};
}

static void read_own_limits(const struct balancer *balancer, struct workload *workload)
{
    struct resource_limits limits = {0};

    cgroup_limits_read(&balancer->mounts, workload->path, false, &limits);
    double cpus = (double)(limits.cpus ?: (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
    workload->own_limit_cores = limits.cpu_cores;
    workload->max_cores = fmin(limits.cpu_cores ?: cpus, cpus);
}

void control_restore(struct balancer *balancer, struct workload *workload, enum resource resource)
{
    struct error error;
    bool failed = balancer->settings->apply &&
                  knobs_restore_resource(&balancer->knobs, workload->cgroup, resource, &error) < 0;

    if (failed && !workload->to_restore[resource])
        log_warn("cannot restore %s: %s", workload->label, error.text);
    balancer->failures[FAILURE_WRITE] += failed;
    workload->to_restore[resource] = failed;
}

bool control_went_well(struct balancer *balancer, const struct workload *workload, int result,
                       const struct error *error)
{
    if (result < 0 && access(workload->path, F_OK) == 0) {
        log_warn("leaving %s alone for now: %s", workload->label, error->text);
        balancer->failures[result == -ESTALE ? FAILURE_OVERRIDDEN : FAILURE_WRITE]++;
    }
    return result == 0;
}

/* False if the workload must be left alone. */
static bool enforce(struct balancer *balancer, struct workload *workload,
                    const struct restraint *restraint, uint64_t now_ns)
{
    struct cpu_setting setting = restraint_setting(restraint, workload->max_cores);
    struct error error;

    if (!balancer->settings->apply || (setting.weighting == workload->setting.weighting &&
                                       setting.quota_cores == workload->setting.quota_cores &&
                                       now_ns - workload->checked_ns < CHECK_INTERVAL_NS))
        return true;
    int result = actuator_set(&balancer->knobs, workload->cgroup, &setting, &error);
    workload->setting = setting;
    workload->checked_ns = now_ns;
    return control_went_well(balancer, workload, result, &error);
}

static void move_to(struct balancer *balancer, struct workload *workload, struct restraint next,
                    uint64_t wait_ns, uint64_t now_ns)
{
    const struct restraint before = workload->restraint;
    const struct restraint_terms terms = terms_of(balancer, workload);
    bool withdrawn = next.active && !enforce(balancer, workload, &next, now_ns);

    workload->restraint = withdrawn ? restraint_withdraw(&terms, next, now_ns) : next;
    if (!workload->restraint.active &&
        (before.active || withdrawn || workload->to_restore[RESOURCE_CPU])) {
        control_restore(balancer, workload, RESOURCE_CPU);
        workload->setting = (struct cpu_setting){0};
    }
    telemetry_note_action(balancer, workload, &before, wait_ns, now_ns);
    if (!workload->restraint.active)
        workload->waiter_count = 0;
    workload->due_ns = now_ns + restraint_interval_ns(&workload->restraint);
}

/* Completes `seen` with the clock and the CPU times. */
static void observe(struct balancer *balancer, struct workload *workload, struct observation seen,
                    uint64_t wait_ns)
{
    const struct restraint_terms terms = terms_of(balancer, workload);

    seen.now_ns = clock_monotonic_ns();
    seen.max_cores = workload->max_cores;
    seen.own_cpu_ns = cpu_used_ns(balancer, workload, &workload->cpu_ns);
    for (size_t i = 0; i < workload->waiter_count; i++) {
        const struct workload *waiter = workloads_find(balancer, workload->waiters[i].id);
        if (waiter)
            seen.protected_cpu_ns += cpu_used_ns(balancer, waiter, &workload->waiters[i].cpu_ns);
    }
    move_to(balancer, workload, restraint_next(&terms, workload->restraint, &seen), wait_ns,
            seen.now_ns);
}

/* True if it is new. In a full list it takes the last place. */
static bool add_waiter(struct balancer *balancer, struct workload *workload,
                       const struct workload *waiter)
{
    bool has_room = workload->waiter_count < MAX_WAITERS;

    for (size_t i = 0; i < workload->waiter_count; i++)
        if (workload->waiters[i].id == waiter->id)
            return false;
    workload->waiter_count += has_room;
    struct waiter *added = &workload->waiters[workload->waiter_count - 1];
    *added = (struct waiter){.id = waiter->id};
    cpu_used_ns(balancer, waiter, &added->cpu_ns);
    return has_room;
}

void control_on_contention(void *context, const struct contention_event *event)
{
    struct balancer *balancer = context;
    struct workload *holder = workloads_find(balancer, event->holder);
    struct workload *waiter = workloads_find(balancer, event->waiter);

    /* Either may have changed its class since. */
    if (!holder || !waiter || holder->class->role != ROLE_YIELDING ||
        waiter->class->role != ROLE_PROTECTED || event->held_ns <= holder->held_ns)
        return;
    struct observation seen = {.held_ns = event->held_ns - holder->held_ns,
                               .across_branches = !weights_compare(holder->path, waiter->path)};
    holder->held_ns = event->held_ns;
    balancer->held_ns[holder->class - balancer->policy.classes] += seen.held_ns;
    if (!holder->restraint.active)
        read_own_limits(balancer, holder);
    if (add_waiter(balancer, holder, waiter) && holder->restraint.active)
        telemetry_note_waiter(balancer, holder, waiter, event->wait_ns, clock_monotonic_ns());
    observe(balancer, holder, seen, event->wait_ns);
}

uint64_t control_review(struct balancer *balancer)
{
    uint64_t now_ns = clock_monotonic_ns(), next_ns = now_ns + NS_PER_S;
    struct workload *workload;

    DL_FOREACH (balancer->workloads, workload) {
        if (workload->class->role != ROLE_YIELDING)
            continue;
        /* Those at rest share one wake-up. */
        if (workload->due_ns <= now_ns + (workload->restraint.active ? 0 : NS_PER_S / 2))
            observe(balancer, workload, (struct observation){0}, 0);
        next_ns = MIN(next_ns, workload->due_ns);
    }
    return next_ns;
}

void control_release(struct balancer *balancer, struct workload *workload)
{
    const struct restraint_terms terms = terms_of(balancer, workload);
    uint64_t now_ns = clock_monotonic_ns();

    move_to(balancer, workload, restraint_withdraw(&terms, workload->restraint, now_ns), 0, now_ns);
}
