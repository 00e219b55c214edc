#include "exporter/rules/diagnosis.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "exporter/rules/cost_ranges.h"
#include "exporter/rules/excess.h"

/* A replica straggles while it loses this much more of its time than the median one. */
#define STRAGGLING_SHARE 0.1

/* How far one replica held up the rest in a slot. */
struct lateness {
    size_t replica;
    double seconds;
    float floors[CAUSE_COUNT]; /* what the rest lost too */
};

struct workspace {
    float *values;                      /* one for each replica */
    float (*peers_shares)[CAUSE_COUNT]; /* of each replica's costs, what its other ranks had too */
};

bool diagnosis_matters(const struct diagnosis *diagnosis, double seconds)
{
    double share = seconds / diagnosis->observed_s;

    return (share >= 0.05 && seconds >= 0.5) || (share >= 0.01 && seconds >= 60);
}

static const float *rows_at(const struct diagnosis *diagnosis, size_t replica, int slot)
{
    return diagnosis->timeline.replicas[replica].slots[slot];
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static bool is_compared(const struct diagnosis *diagnosis, size_t replica, int slot)
{
    return diagnosis->timeline.replicas[replica].is_in_step &&
           rows_at(diagnosis, replica, slot)[ROW_OBSERVED] > diagnosis->timeline.slot_s / 2;
}

/* The lower one, of an even number. Returns how many replicas there were. */
static size_t find_medians(const struct diagnosis *diagnosis, int slot, float *scratch,
                           float medians[CAUSE_COUNT])
{
    size_t count = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        count = 0;
        for (size_t i = 0; i < diagnosis->summary->replica_count; i++)
            if (is_compared(diagnosis, i, slot))
                scratch[count++] = rows_at(diagnosis, i, slot)[cause];
        qsort(scratch, count, sizeof(*scratch), compare_floats);
        medians[cause] = count ? scratch[(count - 1) / 2] : 0;
    }
    return count;
}

static double excess_over(const float *costs, const float floors[CAUSE_COUNT])
{
    double excess = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        excess += fmaxf(costs[cause] - floors[cause], 0);
    return excess;
}

/* The replica whose costs go furthest beyond the floors, and by how much. */
static void find_worst(const struct diagnosis *diagnosis, int slot, bool in_step_only,
                       struct lateness *worst)
{
    for (size_t i = 0; i < diagnosis->summary->replica_count; i++) {
        double excess = excess_over(rows_at(diagnosis, i, slot), worst->floors);

        if (excess > worst->seconds &&
            (!in_step_only || diagnosis->timeline.replicas[i].is_in_step)) {
            worst->replica = i;
            worst->seconds = excess;
        }
    }
}

/* The replica that waited least for the others. Returns what the median one waited. */
static float find_latest(const struct diagnosis *diagnosis, int slot, float *scratch,
                         size_t *ret_latest)
{
    float least = INFINITY;
    size_t count = 0;

    for (size_t i = 0; i < diagnosis->summary->replica_count; i++) {
        const struct replica_timeline *replica = &diagnosis->timeline.replicas[i];
        const float *rows = replica->slots[slot];

        if (rows[ROW_OBSERVED] < 0.99 * diagnosis->timeline.slot_s || !replica->is_in_step ||
            !replica->trains)
            continue;
        *ret_latest = rows[ROW_WAITING] < least ? i : *ret_latest;
        least = fminf(least, scratch[count++] = rows[ROW_WAITING]);
    }
    qsort(scratch, count, sizeof(*scratch), compare_floats);
    return count > 1 ? scratch[count / 2] : 0;
}

/*
 * What a replica costs the rest is how much longer they wait than it does. Where no such wait
 * shows, each cause is compared with the same cause elsewhere: replicas that spin and queue while
 * they wait for a throttled one look alike, and it alone stands out.
 */
static struct lateness compare_replicas(const struct diagnosis *diagnosis, int slot, float *scratch)
{
    double slot_s = diagnosis->timeline.slot_s;
    struct lateness late = {0};
    size_t latest = 0;

    if (find_medians(diagnosis, slot, scratch, late.floors) < 2)
        return late;
    find_worst(diagnosis, slot, true, &late);
    float waited = find_latest(diagnosis, slot, scratch, &latest);
    double lead = fmax(waited - rows_at(diagnosis, late.replica, slot)[ROW_WAITING], 0);
    double most_lead = waited - rows_at(diagnosis, latest, slot)[ROW_WAITING];

    if (late.seconds >= STRAGGLING_SHARE * slot_s && most_lead < lead + LATE_SHARE * slot_s) {
        late.seconds = lead >= STRAGGLING_SHARE * slot_s ? lead : late.seconds;
    } else {
        late.replica = latest;
        late.seconds = most_lead >= LATE_SHARE * slot_s ? most_lead : 0;
    }
    return late;
}

/* A pod's account is that of its latest rank, and says how much longer its others waited. */
static void compare_within_pods(const struct diagnosis *diagnosis, int slot,
                                const struct workspace *workspace, struct lateness *late)
{
    double least =
        late->seconds > 0 ? late->seconds + STRAGGLING_SHARE * diagnosis->timeline.slot_s : 0;

    for (size_t i = 0; i < diagnosis->summary->replica_count; i++) {
        const float *rows = rows_at(diagnosis, i, slot);

        if (rows[ROW_ASIDE + ASIDE_LEAD] <= least)
            continue;
        late->replica = i;
        late->seconds = least = rows[ROW_ASIDE + ASIDE_LEAD];
        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            late->floors[cause] = rows[cause] * workspace->peers_shares[i][cause];
    }
}

static void add_loss(struct loss *loss, int slot, double seconds)
{
    loss->seconds += seconds;
    loss->by_slot[slot] += seconds;
}

/* Costs beyond the floors explain the lateness, as far as it goes. The rest is its own work. */
static void charge(struct diagnosis *diagnosis, int slot, const struct lateness *late)
{
    const float *costs = rows_at(diagnosis, late->replica, slot);
    struct blame *blame = &diagnosis->blames[late->replica];
    double slot_s = diagnosis->timeline.slot_s, excess = excess_over(costs, late->floors);
    double explained = fmin(excess, late->seconds);
    double total = excess_over(costs, (float[CAUSE_COUNT]){0}) - excess + late->seconds;
    double fit = total > slot_s ? slot_s / total : 1;

    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        double shared = fit * fminf(costs[cause], late->floors[cause]);
        double alone = excess > 0
                           ? fit * explained * fmaxf(costs[cause] - late->floors[cause], 0) / excess
                           : 0;

        blame->all_s[cause] += shared + alone;
        blame->alone_s[cause] += alone;
        add_loss(&diagnosis->causes[cause], slot, shared);
    }
    blame->late_s += fit * (late->seconds - explained);
    add_loss(&diagnosis->straggler, slot, fit * late->seconds);
    diagnosis->straggler_at[slot] = late->replica;
}

/* With no workspace, it looks for no straggler. */
static void combine_slot(struct diagnosis *diagnosis, int slot, const struct workspace *workspace)
{
    struct lateness late = {0};
    double observed_s = 0;

    if (workspace) {
        late = compare_replicas(diagnosis, slot, workspace->values);
        compare_within_pods(diagnosis, slot, workspace, &late);
    }
    if (late.seconds <= 0) {
        late = (struct lateness){0};
        find_worst(diagnosis, slot, false, &late);
        late.seconds = 0;
        memcpy(late.floors, rows_at(diagnosis, late.replica, slot), sizeof(late.floors));
    }
    charge(diagnosis, slot, &late);
    for (size_t i = 0; i < diagnosis->summary->replica_count; i++)
        observed_s = fmax(observed_s, rows_at(diagnosis, i, slot)[ROW_OBSERVED]);
    diagnosis->observed_s += fmin(observed_s, diagnosis->timeline.slot_s);
}

static void combine(struct diagnosis *diagnosis, const struct workspace *workspace)
{
    *diagnosis =
        (struct diagnosis){diagnosis->summary, diagnosis->timeline, .blames = diagnosis->blames};
    memset(diagnosis->blames, 0, diagnosis->summary->replica_count * sizeof(*diagnosis->blames));
    for (int slot = 0; slot < TIMELINE_SLOTS; slot++)
        combine_slot(diagnosis, slot, workspace);
}

int diagnosis_make(const struct summary *summary, struct diagnosis *diagnosis)
{
    AUTO(free) float *values = calloc(summary->replica_count, sizeof(float));
    AUTO(free) float *shares = calloc(summary->replica_count, sizeof(float[CAUSE_COUNT]));
    const struct workspace workspace = {values, (float(*)[CAUSE_COUNT])shares};

    diagnosis->summary = summary;
    diagnosis->blames = calloc(summary->replica_count, sizeof(*diagnosis->blames));
    if (!values || !shares || !diagnosis->blames ||
        timeline_make(summary, &diagnosis->timeline) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < summary->replica_count; i++)
        excess_peers_shares(&summary->replicas[i], workspace.peers_shares[i]);
    combine(diagnosis, summary_is_service(summary) ? NULL : &workspace);
    if (diagnosis->straggler.seconds > 0 &&
        !diagnosis_matters(diagnosis, diagnosis->straggler.seconds))
        combine(diagnosis, NULL);
    return 0;
}

void diagnosis_done(struct diagnosis *diagnosis)
{
    timeline_done(&diagnosis->timeline);
    free(TAKE(diagnosis->blames));
}

double diagnosis_straggler_s(const struct diagnosis *diagnosis, size_t replica)
{
    double seconds = diagnosis->blames[replica].late_s;

    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        seconds += diagnosis->blames[replica].alone_s[cause];
    return seconds;
}
