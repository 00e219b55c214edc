#include "exporter/rules/yields.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"

#define LATE_SPAN_NS (5 * NS_PER_S)

static int by_pod_and_time(const void *left, const void *right)
{
    const struct yield *a = left, *b = right;

    return strcmp(a->pod, b->pod)
               ?: strcmp(a->host, b->host)
               ?: (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns)
               ?: (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns);
}

static bool is_of(const struct yield *yield, const struct replica *replica)
{
    return strcmp(yield->pod, attrs_string(&replica->sum.resource, "k8s.pod.uid")) == 0 &&
           (yield->pod[0] ||
            strcmp(yield->host, attrs_string(&replica->sum.resource, "host.name")) == 0);
}

static double overlap_s(const struct timed_costs *stretch, uint64_t start_ns, uint64_t end_ns)
{
    start_ns = MAX(start_ns, stretch->start_ns);
    end_ns = MIN(end_ns, stretch->end_ns);
    return end_ns > start_ns ? seconds_of(end_ns - start_ns) : 0;
}

/* The most that restraint can explain of one stretch. */
struct explained_time {
    double restrained_s, quota_s, throttled_s, rationed_s[RATIONS];
};

/* A restraint that stood at a span's end is taken to last until the next span is due. */
static void add_explained(struct explained_time *explained, const struct timed_costs *stretch,
                          const struct yield *yield, uint64_t next_ns)
{
    double share = overlap_s(stretch, yield->start_ns, yield->end_ns) /
                   fmax(seconds_of(yield->end_ns - yield->start_ns), 1e-9);
    uint64_t due_ns = yield->end_ns + (yield->ongoing_ns ? yield->ongoing_ns + LATE_SPAN_NS : 0);
    double after_s = overlap_s(stretch, yield->end_ns, MIN(due_ns, next_ns));
    double quota_s = share * seconds_of(yield->quota_ns) + (yield->ongoing_quota ? after_s : 0);

    explained->restrained_s +=
        share * seconds_of(yield->restrained_ns) + (yield->is_ongoing[RESOURCE_CPU] ? after_s : 0);
    for (int i = 0; i < RATIONS; i++)
        explained->rationed_s[i] +=
            share * seconds_of(yield->rationed_ns[i]) + (yield->is_ongoing[i] ? after_s : 0);
    explained->quota_s += quota_s;
    /* With no limit of its own, nothing else can have throttled it. */
    explained->throttled_s += quota_s > 0 && yield->own_limit_cores <= 0 ? INFINITY : quota_s;
}

static double move_cost(struct timed_costs *stretch, enum cause cause, double most_s)
{
    float moved_s = fminf(stretch->cost_s[cause], (float)most_s);

    stretch->cost_s[cause] -= moved_s;
    stretch->cost_s[CAUSE_YIELDED] += moved_s;
    return moved_s;
}

static void move_total(struct replica *replica, enum cause cause, double moved_s, double all_s)
{
    for (int estimate = 0; moved_s > 0 && estimate < ESTIMATES; estimate++) {
        uint64_t *ns = &replica->sum.totals[TOTAL_COST_OF(cause) + estimate];
        uint64_t moved_ns = moved_s >= all_s ? *ns : (uint64_t)((double)*ns * moved_s / all_s);

        *ns -= moved_ns;
        replica->sum.totals[TOTAL_COST_OF(CAUSE_YIELDED) + estimate] += moved_ns;
    }
}

bool yields_may_explain(enum cause cause)
{
    return cause == CAUSE_THROTTLED || cause == CAUSE_NEIGHBOR || cause == CAUSE_DISK ||
           cause == CAUSE_MEMORY || cause == CAUSE_REMOTE;
}

static void settle_replica(struct replica *replica, const struct yield *yields, size_t count)
{
    double moved_s[CAUSE_COUNT] = {0}, all_s[CAUSE_COUNT] = {0};
    struct explained_time explained = {0};
    size_t first = 0;

    for (size_t i = 0; i < replica->stretch_count; i++) {
        struct timed_costs *stretch = &replica->stretches[i];

        explained = (struct explained_time){0};
        while (first + 1 < count && yields[first + 1].start_ns <= stretch->start_ns)
            first++;
        for (size_t at = first; at < count && yields[at].start_ns < stretch->end_ns; at++)
            add_explained(&explained, stretch, &yields[at],
                          at + 1 < count ? yields[at + 1].start_ns : UINT64_MAX);
        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            all_s[cause] += stretch->cost_s[cause];
        moved_s[CAUSE_THROTTLED] += move_cost(stretch, CAUSE_THROTTLED, explained.throttled_s);
        moved_s[CAUSE_NEIGHBOR] +=
            move_cost(stretch, CAUSE_NEIGHBOR,
                      fmax(explained.restrained_s - stretch->cost_s[CAUSE_YIELDED], 0));
        moved_s[CAUSE_DISK] += move_cost(
            stretch, CAUSE_DISK,
            fmax(explained.rationed_s[RESOURCE_IO], explained.rationed_s[RESOURCE_MEMORY]));
        moved_s[CAUSE_MEMORY] +=
            move_cost(stretch, CAUSE_MEMORY, explained.rationed_s[RESOURCE_MEMORY]);
        moved_s[CAUSE_REMOTE] +=
            move_cost(stretch, CAUSE_REMOTE, explained.rationed_s[RESOURCE_NETWORK]);
        for (int at = 0; at < RATIONS; at++)
            replica->yielded.rationed_ns[at] += ns_of(explained.rationed_s[at]);
        replica->yielded.restrained_ns += ns_of(explained.restrained_s);
        replica->yielded.quota_ns += ns_of(explained.quota_s);
    }
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        move_total(replica, cause, moved_s[cause], all_s[cause]);
    replica->yielded.protected_class = yields[0].protected_class;
    replica->yielded.floor_cores = yields[first].floor_cores;
    /* The agent's last reading of the limit may be of the quota that `balance` set. */
    if (explained.quota_s > 0)
        attrs_set_double(&replica->sum.arena, &replica->sum.facts, "runprobe.limit.cpu_cores",
                         yields[first].own_limit_cores);
    if (replica->yielded.quota_ns)
        replica->throttling_cores = yields[first].own_limit_cores;
}

void yields_settle(struct summary *summary)
{
    if (!summary->yield_count)
        return;
    qsort(summary->yields, summary->yield_count, sizeof(*summary->yields), by_pod_and_time);
    for (size_t i = 0; i < summary->replica_count; i++) {
        struct replica *replica = &summary->replicas[i];
        size_t first = 0, end;

        while (first < summary->yield_count && !is_of(&summary->yields[first], replica))
            first++;
        for (end = first; end < summary->yield_count && is_of(&summary->yields[end], replica);)
            end++;
        if (end > first)
            settle_replica(replica, &summary->yields[first], end - first);
    }
}
