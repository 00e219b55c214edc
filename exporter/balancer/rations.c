#include "exporter/balancer/rations.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/balancer/control.h"
#include "exporter/balancer/telemetry.h"
#include "exporter/balancer/usage.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"

#define REVIEW_NS (100 * NS_PER_MS)
#define REVIEW_OF_LOANS_NS (10 * NS_PER_MS)

/* What the protected ask of one resource. */
struct demand {
    struct workload *waiter; /* of those that use it, the one furthest past its target */
    struct usage usage;
    double strain;
    bool busy;
};

static struct ration_terms terms_of(const struct balancer *balancer,
                                    const struct workload *workload, enum resource resource)
{
    return (struct ration_terms){balancer->policy.hold_ns, balancer->policy.cool_down_ns,
                                 (double)workload->class->floor_bytes[resource],
                                 resource != RESOURCE_MEMORY, !balancer->settings->apply};
}

/* A limit of 0 is none. */
static int set_limit(struct balancer *balancer, struct workload *workload, enum resource resource,
                     uint64_t limit, struct error *error)
{
    if (resource == RESOURCE_IO)
        return actuator_limit_io(&balancer->knobs, workload->cgroup,
                                 workload->shares[resource].device, limit, error);
    if (resource == RESOURCE_MEMORY)
        return actuator_limit_cache(&balancer->knobs, workload->cgroup, &workload->memory, limit,
                                    error);
    int result = egress_set_pace(balancer->egress, workload->id, limit);
    return result < 0 ? error_set(error, result, "cannot set its pace: %s", strerror(-result)) : 0;
}

/* False if the workload must be left alone. What it has besides cache changes all the time. */
static bool enforce(struct balancer *balancer, struct workload *workload, enum resource resource,
                    const struct ration *ration, uint64_t now_ns)
{
    struct share *share = &workload->shares[resource];
    uint64_t limit = ration->lending ? 0 : (uint64_t)ration->limit;
    struct error error;

    if (!balancer->settings->apply ||
        (resource != RESOURCE_MEMORY && limit == share->set_limit &&
         (resource == RESOURCE_NETWORK || now_ns - share->set_ns < NS_PER_S)))
        return true;
    share->set_limit = limit;
    share->set_ns = now_ns;
    return control_went_well(balancer, workload,
                             set_limit(balancer, workload, resource, limit, &error), &error);
}

static void move_to(struct balancer *balancer, struct workload *workload, enum resource resource,
                    struct ration next, uint64_t wait_ns, uint64_t now_ns)
{
    struct share *share = &workload->shares[resource];
    const struct ration before = share->ration;
    const struct ration_terms terms = terms_of(balancer, workload, resource);
    bool withdrawn = next.active && !enforce(balancer, workload, resource, &next, now_ns);

    share->ration = withdrawn ? ration_withdraw(&terms, next, now_ns) : next;
    if (!share->ration.active && (before.active || withdrawn || workload->to_restore[resource])) {
        if (resource == RESOURCE_NETWORK)
            egress_set_pace(balancer->egress, workload->id, 0);
        else
            control_restore(balancer, workload, resource);
        share->set_limit = 0;
    }
    telemetry_note_ration(balancer, workload, resource, &before, wait_ns, now_ns);
}

static struct demand look_at_protected(struct balancer *balancer, enum resource resource,
                                       uint64_t now_ns)
{
    struct demand demand = {.strain = -1};
    struct workload *workload;

    DL_FOREACH (balancer->workloads, workload) {
        if (workload->class->role != ROLE_PROTECTED)
            continue;
        struct share *share = &workload->shares[resource];
        struct usage usage = usage_look(balancer, workload, resource, "", now_ns);
        double strain = (double)usage.wait_ns / (double)workload->class->target_ns;

        if (!usage.busy)
            continue;
        if (strain > 1)
            share->guarded_until_ns = now_ns + RESTRAINT_LONGEST_HOLD * balancer->policy.hold_ns;
        demand.busy |= now_ns < share->guarded_until_ns;
        if (strain > demand.strain)
            demand = (struct demand){workload, usage, strain, demand.busy};
    }
    return demand;
}

static void review_workload(struct balancer *balancer, struct workload *workload,
                            enum resource resource, const struct demand *demand, uint64_t now_ns)
{
    struct share *share = &workload->shares[resource];
    const struct ration_terms terms = terms_of(balancer, workload, resource);
    struct ration_sight seen = {now_ns, demand->busy, .strain = demand->strain};

    if (!share->ration.active && demand->waiter && demand->strain > 1) {
        TEXT_COPY(share->device, demand->usage.device);
        share->waiter = demand->waiter->id;
    }
    if (share->ration.active || demand->strain > 1) {
        struct usage own = usage_look(balancer, workload, resource, share->device, now_ns);

        seen.used = own.used;
        /* Who fills a queue waits in it too. */
        if (resource == RESOURCE_NETWORK && demand->waiter)
            seen.strain =
                fmin(seen.strain, (double)own.wait_ns / (double)demand->waiter->class->target_ns);
    }
    if (strcmp(share->device, demand->usage.device) != 0)
        seen.strain = -1;
    move_to(balancer, workload, resource, ration_next(&terms, share->ration, &seen),
            demand->usage.wait_ns, now_ns);
}

static void review_resource(struct balancer *balancer, enum resource resource, uint64_t now_ns)
{
    const struct demand demand = look_at_protected(balancer, resource, now_ns);
    struct workload *workload;
    bool lends = false;

    DL_FOREACH (balancer->workloads, workload) {
        if (workload->class->role == ROLE_YIELDING)
            review_workload(balancer, workload, resource, &demand, now_ns);
        lends |= workload->shares[resource].ration.lending;
    }
    balancer->rations_due_ns[resource] = now_ns + (lends ? REVIEW_OF_LOANS_NS : REVIEW_NS);
}

uint64_t rations_review(struct balancer *balancer)
{
    uint64_t next_ns = UINT64_MAX;

    for (int resource = 0; resource < RATIONS; resource++) {
        uint64_t now_ns = clock_monotonic_ns();

        if (!policy_balances(&balancer->policy, resource))
            continue;
        if (now_ns >= balancer->rations_due_ns[resource])
            review_resource(balancer, resource, now_ns);
        next_ns = MIN(next_ns, balancer->rations_due_ns[resource]);
    }
    return next_ns;
}

void rations_release(struct balancer *balancer, struct workload *workload)
{
    uint64_t now_ns = clock_monotonic_ns();

    for (int resource = 0; resource < RATIONS; resource++)
        move_to(balancer, workload, resource, (struct ration){0}, 0, now_ns);
}
