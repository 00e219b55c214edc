#include "exporter/rules/settle.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/rules/cost_ranges.h"
#include "exporter/rules/yields.h"

#define LEAST_GOING_S 10

static double cost_s(const struct replica *replica, enum cause cause)
{
    return seconds_of(sum_cost(&replica->sum, cause)[ESTIMATE_LIKELY]);
}

static double total_s(const struct replica *replica, int total)
{
    return seconds_of(replica->sum.totals[total]);
}

/* Evenly over the time that it was lost in. `to` may be CAUSE_NONE. */
static void move_cost(struct replica *replica, enum cause from, enum cause to, double seconds)
{
    double share = fmin(seconds / fmax(cost_s(replica, from), 1e-9), 1);

    for (int i = 0; share > 0 && i < ESTIMATES; i++) {
        uint64_t *ns = &replica->sum.totals[TOTAL_COST_OF(from) + i];
        uint64_t moved_ns = share < 1 ? (uint64_t)(share * (double)*ns) : *ns;

        *ns -= moved_ns;
        if (to != CAUSE_NONE)
            replica->sum.totals[TOTAL_COST_OF(to) + i] += moved_ns;
    }
    for (size_t i = 0; share > 0 && i < replica->stretch_count; i++) {
        float *costs = replica->stretches[i].cost_s, moved_s = (float)share * costs[from];

        costs[from] -= moved_s;
        if (to != CAUSE_NONE)
            costs[to] += moved_s;
    }
}

static void drop_cause(struct replica *replica, enum cause cause)
{
    move_cost(replica, cause, CAUSE_NONE, INFINITY);
    for (size_t i = 0; i < replica->sum.wall_rows.count; i++)
        if (replica->sum.wall_rows.items[i].key.cause == cause)
            replica->sum.wall_rows.items[i].key.cause = CAUSE_NONE;
}

/* An agent knows only its own node's pods. */
static void find_replicas_among_peers(const struct summary *summary, struct replica *replica)
{
    uint64_t *by = &replica->sum.totals[TOTAL_WALL];

    for (size_t i = 0; i < replica->sum.wall_rows.count; i++) {
        struct wall_row *row = &replica->sum.wall_rows.items[i];
        const struct replica *peer = row->key.cause == CAUSE_REMOTE
                                         ? summary_peer_replica(summary, replica, row->key.peer)
                                         : NULL;
        if (!peer || peer == replica || !replica_is_in_step(peer) || !replica_is_in_step(replica))
            continue;
        uint64_t ns = MIN(row->amounts[AMOUNT_TIME], by[WALL_NETWORK]);
        double share = seconds_of(ns) / fmax(cost_s(replica, CAUSE_REMOTE), 1e-9);

        for (size_t at = 0; at < replica->stretch_count; at++)
            replica->stretches[at].waiting_s +=
                (float)fmin(share, 1) * replica->stretches[at].cost_s[CAUSE_REMOTE];
        move_cost(replica, CAUSE_REMOTE, CAUSE_NONE, seconds_of(ns));
        by[WALL_NETWORK] -= ns;
        by[WALL_REPLICA] += ns;
        row->key.class = WALL_REPLICA;
        row->key.cause = CAUSE_NONE;
    }
}

/* A wait that was open as its window closed had not yet shown itself to be a hang, or a timeout. */
static void date_back(struct replica *replica, enum cause from, enum cause to)
{
    for (size_t i = 0; i < replica->sum.wall_rows.count; i++) {
        struct wall_row *row = &replica->sum.wall_rows.items[i];
        if (row->key.detail != DETAIL_STRANDED || row->key.cause != from)
            continue;
        move_cost(replica, from, to, seconds_of(row->amounts[AMOUNT_TIME]));
        row->key.cause = to;
    }
}

static bool compiles_late(const struct replica *replica)
{
    uint64_t late_ns = replica->sum.end_ns - (replica->sum.end_ns - replica->sum.start_ns) / 4;

    for (size_t i = 0; i < replica->stretch_count; i++)
        if (replica->stretches[i].end_ns > late_ns &&
            replica->stretches[i].cost_s[CAUSE_RECOMPILING] > 0)
            return true;
    return false;
}

/* JAX and Keras fuse a step's parts, so training may show only as time in no phase. */
static bool also_trains(const struct replica *replica)
{
    for (size_t i = 0; i < replica->sum.wall_rows.count; i++)
        if (replica->sum.wall_rows.items[i].key.detail == DETAIL_IN_TRAINING)
            return true;
    return total_s(replica, TOTAL_PHASE + PHASE_BACKWARD) > 0 ||
           total_s(replica, TOTAL_PHASE + PHASE_OTHER) +
                   total_s(replica, TOTAL_PHASE + PHASE_FORWARD) >=
               0.15 * seconds_of(replica->sum.observed_ns);
}

static uint64_t memory_waits(const struct replica *replica)
{
    uint64_t count = 0;

    for (size_t i = 0; i < replica->sum.histograms.count; i++) {
        const struct histogram *histogram = &replica->sum.histograms.items[i];
        for (int bucket = 0; bucket < HISTOGRAM_BUCKETS && histogram->kind == HISTOGRAM_OFFCPU &&
                             strcmp(histogram->label, reason_names[REASON_MEMORY]) == 0;
             bucket++)
            count += histogram->buckets[bucket];
    }
    return count;
}

bool cause_holds(const struct summary *summary, const struct replica *replica, enum cause cause)
{
    double observed_s = seconds_of(replica->sum.observed_ns);

    switch (cause) {
    case CAUSE_OVERSUBSCRIBED:
        /* Half a thread queued, on average. Less is a pool that fits, and now and then collides. */
        return total_s(replica, TOTAL_RUNQUEUE_OWN) >= 0.5 * observed_s ||
               (sum_has_wall(&replica->sum) && cost_s(replica, cause) >= HEAVY_SHARE * observed_s);
    case CAUSE_RECOMPILING:
        return compiles_late(replica);
    case CAUSE_EVAL:
    case CAUSE_CHECKPOINT:
        return also_trains(replica); /* else evaluating, or converting a model, is its work */
    case CAUSE_SLEEPING:
    case CAUSE_DEADLOCK:
    case CAUSE_REMOTE:
    case CAUSE_OUTSIDE:
        return summary->replica_count == 1 || replica_trains(replica);
    default:
        return true;
    }
}

/* A window can close before the reading of its end. That time is not known to be idle. */
#define GPU_READING_LAG_S 2.0F

/* A loop runs ahead of its GPUs, so it loses nothing while they work, unless that work is lost. */
static void forgive_while_gpus_work(struct replica *replica)
{
    for (struct timed_costs *stretch = replica->stretches;
         stretch < replica->stretches + replica->stretch_count; stretch++) {
        float unfed_s = fmaxf(stretch->observed_s - stretch->aside_s[ASIDE_GPU_FED], 0), lost_s = 0;
        float unread_s = fmaxf(unfed_s - stretch->aside_s[ASIDE_GPU_IDLE], 0);
        float room_s = unfed_s - fminf(unread_s, GPU_READING_LAG_S);

        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            lost_s += cause == CAUSE_EVAL || cause == CAUSE_DEADLOCK ? 0 : stretch->cost_s[cause];
        if (stretch->aside_s[ASIDE_GPU_FED] <= 0 || lost_s <= room_s)
            continue;
        for (int cause = 0; cause < CAUSE_COUNT; cause++) {
            uint64_t *ns = &replica->sum.totals[TOTAL_COST_OF(cause)];
            float forgiven_s = stretch->cost_s[cause] * (1 - room_s / lost_s);

            if (cause == CAUSE_EVAL || cause == CAUSE_DEADLOCK)
                continue;
            stretch->cost_s[cause] -= forgiven_s;
            *ns -= MIN(ns_of(forgiven_s), *ns);
        }
    }
}

static void settle_replica(const struct summary *summary, struct replica *replica)
{
    double observed_s = seconds_of(replica->sum.observed_ns),
           input_s = cost_s(replica, CAUSE_INPUT);

    find_replicas_among_peers(summary, replica);
    if (cost_s(replica, CAUSE_DEADLOCK) > 0)
        date_back(replica, CAUSE_SLEEPING, CAUSE_DEADLOCK);
    if (total_s(replica, TOTAL_DNS_TIMEOUT_WAIT) > cost_s(replica, CAUSE_DNS_TIMEOUTS))
        date_back(replica, CAUSE_DNS_SLOW, CAUSE_DNS_TIMEOUTS);
    /* Any loop spends some time on its batches. A wait for workers counts from the start. */
    if (input_s < HEAVY_SHARE * observed_s)
        move_cost(replica, CAUSE_INPUT, CAUSE_NONE,
                  input_s - total_s(replica, TOTAL_WALL + WALL_WORKER));
    /* One slow read of a page that had been dropped says nothing of how much memory there is. */
    if (memory_waits(replica) == 1 &&
        !attrs_number(&replica->sum.facts, "runprobe.limit.memory_bytes", 0) &&
        !attrs_number(&replica->sum.facts, "runprobe.limit.memory_high_bytes", 0))
        move_cost(replica, CAUSE_MEMORY, CAUSE_DISK, INFINITY);
    for (int cause = 0; sum_has_wall(&replica->sum) && cause < CAUSE_COUNT; cause++)
        if (!cost_stands_out(cause, cost_s(replica, cause), observed_s) ||
            !cause_holds(summary, replica, cause))
            drop_cause(replica, cause);
    forgive_while_gpus_work(replica);
    cost_ranges_set(&replica->sum);
}

static uint64_t ready_at_ns(const struct replica *replica)
{
    return replica->sum.start_ns + replica->sum.totals[TOTAL_PHASE + PHASE_IMPORT];
}

/* A replica that waits until the last one is ready does not make that one a straggler. */
static void forgive_start(const struct summary *summary, struct replica *replica)
{
    uint64_t from_ns = ready_at_ns(replica), to_ns = from_ns;

    for (const struct replica *other = summary->replicas;
         other < summary->replicas + summary->replica_count; other++)
        if (other->sum.start_ns < replica->sum.end_ns)
            to_ns = MAX(to_ns, ready_at_ns(other));
    for (struct timed_costs *stretch = replica->stretches;
         stretch < replica->stretches + replica->stretch_count && stretch->start_ns < to_ns;
         stretch++) {
        float overlap_s = (float)(seconds_of(MIN(stretch->end_ns, to_ns) - stretch->start_ns) -
                                  seconds_of(from_ns - MIN(stretch->start_ns, from_ns)));

        /* It got going without them, as an elastic job does. */
        if (overlap_s > LEAST_GOING_S && stretch->waiting_s < overlap_s / 2)
            return;
        stretch->waiting_s -= fminf(fmaxf(overlap_s, 0), stretch->waiting_s);
    }
}

void costs_settle(struct summary *summary)
{
    yields_settle(summary);
    for (size_t i = 0; i < summary->replica_count; i++) {
        settle_replica(summary, &summary->replicas[i]);
        forgive_start(summary, &summary->replicas[i]);
    }
}
