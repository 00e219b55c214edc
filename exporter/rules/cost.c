#include "exporter/rules/cost.h"

#include <math.h>
#include <sys/param.h>

/* In nanoseconds. */
struct claim {
    double own;    /* the loop itself was stalled */
    double others; /* the most that one other thread was, so what the loop may have slept through */
    double all_others;
};

static struct claim stall_claim(const struct cost_evidence *evidence,
                                const struct loop_thread *loop, enum reason reason, double share)
{
    double own = (double)loop->times[1 + reason];
    double rest = fmax((double)evidence->totals[TOTAL_OFFCPU + reason] - own, 0);

    return (struct claim){
        share * own, share * fmin(rest, (double)evidence->worst_thread_ns[reason]), share * rest};
}

/* A thread waits for the network by sleeping, so none of these waits is known to be the loop's. */
static struct claim network_claim(double ns)
{
    return (struct claim){0, fmax(ns, 0), fmax(ns, 0)};
}

static void collect_claims(const struct cost_evidence *evidence, const struct loop_thread *loop,
                           struct claim claims[CAUSE_COUNT])
{
    double totals[TOTAL_COUNT];

    for (int i = 0; i < TOTAL_COUNT; i++)
        totals[i] = (double)evidence->totals[i];
    double outside = totals[TOTAL_RUNQUEUE_WORKLOADS] + totals[TOTAL_RUNQUEUE_SYSTEM];
    double held = fmax(outside + totals[TOTAL_RUNQUEUE_OWN] + totals[TOTAL_RUNQUEUE_WAKEUP], 1);
    /* SYNs that nothing but SYNs accompany are a peer that is not up yet, not a lossy path. */
    bool only_connects = totals[TOTAL_TCP_RETRANSMITTED] == totals[TOTAL_TCP_CONNECT];

    claims[CAUSE_THROTTLED] = stall_claim(evidence, loop, REASON_THROTTLED, 1);
    claims[CAUSE_NEIGHBOR] = stall_claim(evidence, loop, REASON_RUNQUEUE, outside / held);
    claims[CAUSE_OVERSUBSCRIBED] =
        stall_claim(evidence, loop, REASON_RUNQUEUE, totals[TOTAL_RUNQUEUE_OWN] / held);
    claims[CAUSE_DISK] = stall_claim(evidence, loop, REASON_DISK, 1);
    claims[CAUSE_REMOTE_FS] = stall_claim(evidence, loop, REASON_REMOTE_FS, 1);
    claims[CAUSE_MEMORY] = stall_claim(evidence, loop, REASON_MEMORY, 1);
    claims[CAUSE_BLOCKED] = stall_claim(evidence, loop, REASON_BLOCKED, 1);
    claims[CAUSE_DNS_TIMEOUTS] = network_claim(totals[TOTAL_DNS_TIMEOUT_WAIT]);
    claims[CAUSE_DNS_SEARCH] = network_claim(totals[TOTAL_DNS_SEARCH_WAIT]);
    claims[CAUSE_DNS_SLOW] = network_claim(totals[TOTAL_DNS_WAIT] - totals[TOTAL_DNS_TIMEOUT_WAIT] -
                                           totals[TOTAL_DNS_SEARCH_WAIT]);
    claims[CAUSE_TCP] = network_claim(
        only_connects ? 0 : totals[TOTAL_TCP_TIMEOUT_TIME] + totals[TOTAL_TCP_PROBE_TIME]);
}

void costs_estimate(const struct cost_evidence *evidence, uint64_t window_ns,
                    struct costs *ret_costs)
{
    static const struct loop_thread asleep;
    const struct loop_thread *loop = loop_choose(&evidence->candidates, window_ns) ?: &asleep;
    struct claim claims[CAUSE_COUNT] = {0};
    double window = (double)window_ns, busy = 0, claimed = 1;

    collect_claims(evidence, loop, claims);
    for (int i = 0; i <= STALL_COUNT; i++)
        busy += (double)loop->times[i];
    for (int i = 0; i < CAUSE_COUNT; i++)
        claimed += claims[i].others;

    /* A wait is counted when it ends, so a little of it can belong to the window before. */
    double fit = busy > window ? window / busy : 1, idle = fmax(window - busy, 0);
    for (int i = 0; i < CAUSE_COUNT; i++) {
        double own = claims[i].own * fit;
        uint64_t *ns = ret_costs->ns[i];

        ns[ESTIMATE_LIKELY] = (uint64_t)(own + claims[i].others * fmin(idle / claimed, 1));
        ns[ESTIMATE_MOST] = (uint64_t)(own + fmin(claims[i].all_others, idle));
        /* The threads that the loop queued behind may have been doing its work. */
        ns[ESTIMATE_LEAST] = i == CAUSE_OVERSUBSCRIBED ? 0 : (uint64_t)own;
    }
}

static void set_total(struct sum *sum, int total, uint64_t value, bool written)
{
    sum->totals[total] = value;
    sum->measured[total] = written;
}

void costs_derive(const struct cost_evidence *evidence, struct sum *sum)
{
    const struct loop_thread *loop = loop_choose(&evidence->candidates, sum->observed_ns);
    struct costs costs;

    /* At least as long as the worst thread's wait; at most all threads' waits end to end. */
    for (int reason = 0; sum->measured[TOTAL_OFFCPU] && reason < STALL_COUNT; reason++) {
        uint64_t most = MIN(evidence->totals[TOTAL_OFFCPU + reason], sum->observed_ns);
        set_total(sum, TOTAL_STALL_MIN(reason), MIN(evidence->worst_thread_ns[reason], most), true);
        set_total(sum, TOTAL_STALL_MAX(reason), most, true);
    }
    costs_estimate(evidence, sum->observed_ns, &costs);
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        for (int i = 0; i < ESTIMATES; i++)
            set_total(sum, TOTAL_COST_OF(cause) + i, costs.ns[cause][i], costs.ns[cause][i] > 0);
    if (!loop)
        return;
    attrs_set_string(&sum->arena, &sum->facts, "runprobe.loop.thread", loop->name);
    set_total(sum, TOTAL_LOOP_CPU, loop->times[0], true);
    set_total(sum, TOTAL_LOOP_SLEEP, loop->times[1 + REASON_SLEEP], true);
}
