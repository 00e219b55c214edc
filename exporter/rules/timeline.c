#include "exporter/rules/timeline.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"

/* Replicas of one job start and end within about this of each other. */
#define NOTICEABLE_SKEW_NS (10 * (int64_t)NS_PER_S)

/*
 * A replica whose start and end are both shifted from the first one's, alike, is on a node whose
 * clock differs, if the API server saw the two made together. A retry is made later.
 */
static int64_t clock_ahead_ns(const struct replica *replica, const struct replica *first)
{
    const char *created = "runprobe.pod.created_unix_nano", *node = "host.name";
    int64_t start = (int64_t)(replica->sum.start_ns - first->sum.start_ns);
    int64_t end = (int64_t)(replica->sum.end_ns - first->sum.end_ns);
    double made_apart = attrs_number(&replica->sum.facts, created, NAN) -
                        attrs_number(&first->sum.facts, created, NAN);

    if (!replica->ended || !first->ended || !replica_is_in_step(replica) ||
        !(fabs(made_apart) < (double)NOTICEABLE_SKEW_NS) ||
        strcmp(attrs_string(&replica->sum.resource, node),
               attrs_string(&first->sum.resource, node)) == 0 ||
        fabs((double)end) < (double)NOTICEABLE_SKEW_NS ||
        fabs((double)end - (double)start) > fabs((double)end) / 2)
        return 0;
    return end;
}

static double slot_at(const struct timeline *timeline, const struct replica_timeline *replica,
                      uint64_t time_ns)
{
    return (double)(int64_t)(time_ns - replica->clock_ahead_ns - timeline->start_ns) / 1e9 /
           timeline->slot_s;
}

static int within_slots(double slot)
{
    return (int)fmin(fmax(slot, 0), TIMELINE_SLOTS - 1);
}

/* Replicas' digests blur many bursts each in its own way, which would make stragglers of them. */
static void find_blurred(const struct summary *summary, const struct timeline *timeline,
                         bool blurred[TIMELINE_SLOTS])
{
    for (size_t i = 0; summary->replica_count > 1 && i < summary->replica_count; i++) {
        for (size_t at = 0; at < summary->replicas[i].stretch_count; at++) {
            const struct timed_costs *part = &summary->replicas[i].stretches[at];
            int last = within_slots(slot_at(timeline, &timeline->replicas[i], part->span_end_ns));

            for (int slot =
                     within_slots(slot_at(timeline, &timeline->replicas[i], part->span_start_ns));
                 part->is_blurred && slot <= last; slot++)
                blurred[slot] = true;
        }
    }
}

static void spread(const struct timeline *timeline, const bool blurred[TIMELINE_SLOTS],
                   const struct timed_costs *stretch, struct replica_timeline *replica)
{
    bool is_flat = blurred[within_slots(
        slot_at(timeline, replica, stretch->span_start_ns / 2 + stretch->span_end_ns / 2))];
    double from = slot_at(timeline, replica, is_flat ? stretch->span_start_ns : stretch->start_ns);
    double to = slot_at(timeline, replica, is_flat ? stretch->span_end_ns : stretch->end_ns);
    float amounts[TIMELINE_ROWS] = {[ROW_OBSERVED] = stretch->observed_s,
                                    [ROW_CPU] = stretch->cpu_s,
                                    [ROW_WAITING] = stretch->waiting_s};

    memcpy(amounts, stretch->cost_s, sizeof(stretch->cost_s));
    memcpy(&amounts[ROW_ASIDE], stretch->aside_s, sizeof(stretch->aside_s));
    for (int slot = (int)fmin(fmax(from, 0), TIMELINE_SLOTS);
         slot < TIMELINE_SLOTS && slot < to && to > from; slot++) {
        double share = (fmin(to, slot + 1) - fmax(from, slot)) / (to - from);
        for (int row = 0; row < TIMELINE_ROWS; row++)
            replica->slots[slot][row] += (float)(share * amounts[row]);
    }
}

int timeline_make(const struct summary *summary, struct timeline *timeline)
{
    uint64_t start_ns = UINT64_MAX, end_ns = 0;
    bool blurred[TIMELINE_SLOTS] = {0};

    timeline->replicas = calloc(summary->replica_count, sizeof(*timeline->replicas));
    if (!timeline->replicas)
        return -ENOMEM;
    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct replica *replica = &summary->replicas[i];
        int64_t ahead_ns = timeline->replicas[i].clock_ahead_ns =
            clock_ahead_ns(replica, summary->replicas);

        timeline->replicas[i].is_in_step = replica_is_in_step(replica);
        timeline->replicas[i].trains = replica_trains(replica);
        start_ns = replica->sum.start_ns - ahead_ns < start_ns ? replica->sum.start_ns - ahead_ns
                                                               : start_ns;
        end_ns = replica->sum.end_ns - ahead_ns > end_ns ? replica->sum.end_ns - ahead_ns : end_ns;
    }
    timeline->start_ns = start_ns;
    timeline->slot_s = fmax(seconds_of(end_ns - start_ns), 1e-6) / TIMELINE_SLOTS;
    find_blurred(summary, timeline, blurred);
    for (size_t i = 0; i < summary->replica_count; i++)
        for (size_t j = 0; j < summary->replicas[i].stretch_count; j++)
            spread(timeline, blurred, &summary->replicas[i].stretches[j], &timeline->replicas[i]);
    return 0;
}

void timeline_done(struct timeline *timeline)
{
    free(TAKE(timeline->replicas));
}

uint64_t timeline_time_ns(const struct timeline *timeline, int slot)
{
    return timeline->start_ns + ns_of(slot * timeline->slot_s);
}
