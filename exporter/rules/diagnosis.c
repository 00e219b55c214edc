#include "exporter/rules/diagnosis.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A replica straggles while it loses this much more of its time than the median one. */
#define STRAGGLING_SHARE 0.1
#define LATE_SHARE 0.15

bool diagnosis_matters(const struct diagnosis *diagnosis, double seconds)
{
    double share = seconds / diagnosis->observed_s;

    return (share >= 0.05 && seconds >= 0.5) || (share >= 0.01 && seconds >= 60);
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* Of the replicas that were observed through the slot; the lower one, of an even number. */
static size_t find_medians(const struct diagnosis *diagnosis, int slot, float *scratch,
                           float medians[CAUSE_COUNT])
{
    size_t count = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        count = 0;
        for (size_t i = 0; i < diagnosis->summary->replica_count; i++) {
            const float *rows = diagnosis->timeline.replicas[i].slots[slot];
            if (rows[ROW_OBSERVED] > diagnosis->timeline.slot_s / 2)
                scratch[count++] = rows[cause];
        }
        qsort(scratch, count, sizeof(*scratch), compare_floats);
        medians[cause] = count ? scratch[(count - 1) / 2] : 0;
    }
    return count;
}

/* The replica whose costs go furthest beyond `floors`, and by how much. */
static size_t find_worst(const struct diagnosis *diagnosis, int slot,
                         const float floors[CAUSE_COUNT], double *ret_excess)
{
    size_t worst = 0;

    *ret_excess = 0;
    for (size_t i = 0; i < diagnosis->summary->replica_count; i++) {
        double excess = 0;
        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            excess += fmaxf(diagnosis->timeline.replicas[i].slots[slot][cause] - floors[cause], 0);
        worst = excess > *ret_excess ? i : worst;
        *ret_excess = fmax(excess, *ret_excess);
    }
    return worst;
}

/* The replica that waited least for the others, and by how much less than the median one. */
static size_t find_latest(const struct diagnosis *diagnosis, int slot, float *scratch,
                          double *ret_lead)
{
    size_t latest = 0, count = 0;
    float least = INFINITY;

    for (size_t i = 0; i < diagnosis->summary->replica_count; i++) {
        const float *rows = diagnosis->timeline.replicas[i].slots[slot];
        if (rows[ROW_OBSERVED] < 0.99 * diagnosis->timeline.slot_s ||
            !replica_trains(&diagnosis->summary->replicas[i]))
            continue;
        latest = rows[ROW_WAITING] < least ? i : latest;
        least = fminf(least, scratch[count++] = rows[ROW_WAITING]);
    }
    qsort(scratch, count, sizeof(*scratch), compare_floats);
    *ret_lead = count > 1 ? scratch[count / 2] - least : 0;
    return latest;
}

static void add_loss(struct loss *loss, int slot, double seconds)
{
    loss->seconds += seconds;
    loss->by_slot[slot] += seconds;
}

/*
 * Each cause is compared with the same cause elsewhere, so replicas that spin and queue while they
 * wait for a throttled one look alike, and it alone stands out.
 */
static void combine_slot(struct diagnosis *diagnosis, int slot, bool find_straggler, float *scratch)
{
    static const float none[CAUSE_COUNT];
    double slot_s = diagnosis->timeline.slot_s, excess = 0, observed_s = 0, total = 0;
    float medians[CAUSE_COUNT];
    size_t worst = 0;

    if (find_straggler && find_medians(diagnosis, slot, scratch, medians) > 1)
        worst = find_worst(diagnosis, slot, medians, &excess);
    bool straggling = excess >= STRAGGLING_SHARE * slot_s;
    if (!straggling)
        worst = find_worst(diagnosis, slot, none, &excess);

    const float *costs = diagnosis->timeline.replicas[worst].slots[slot];
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        total += costs[cause];
    double fit = total > slot_s ? slot_s / total : 1;
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        double all = fit * costs[cause],
               alone = straggling ? fit * fmaxf(costs[cause] - medians[cause], 0) : 0;
        diagnosis->blames[worst].all_s[cause] += all;
        diagnosis->blames[worst].alone_s[cause] += alone;
        add_loss(&diagnosis->causes[cause], slot, all - alone);
        add_loss(&diagnosis->straggler, slot, alone);
    }
    double lead = 0;
    size_t latest =
        find_straggler && !straggling ? find_latest(diagnosis, slot, scratch, &lead) : 0;
    diagnosis->straggler_at[slot] = straggling ? worst : latest;
    /* What its costs do not explain is its own work. */
    if (lead - total >= LATE_SHARE * slot_s) {
        diagnosis->blames[latest].late_s += lead - total;
        add_loss(&diagnosis->straggler, slot, lead - total);
    }
    for (size_t i = 0; i < diagnosis->summary->replica_count; i++)
        observed_s = fmax(observed_s, diagnosis->timeline.replicas[i].slots[slot][ROW_OBSERVED]);
    diagnosis->observed_s += fmin(observed_s, slot_s);
}

static void combine(struct diagnosis *diagnosis, bool find_straggler, float *scratch)
{
    *diagnosis =
        (struct diagnosis){diagnosis->summary, diagnosis->timeline, .blames = diagnosis->blames};
    memset(diagnosis->blames, 0, diagnosis->summary->replica_count * sizeof(*diagnosis->blames));
    for (int slot = 0; slot < TIMELINE_SLOTS; slot++)
        combine_slot(diagnosis, slot, find_straggler, scratch);
}

int diagnosis_make(const struct summary *summary, struct diagnosis *diagnosis)
{
    AUTO(free) float *scratch = calloc(summary->replica_count, sizeof(float));
    /* A service's replicas do not wait for each other. */
    bool in_step = strcmp(attrs_string(&summary->outline.run, "ml.run.kind"), "service") != 0;

    diagnosis->summary = summary;
    diagnosis->blames = calloc(summary->replica_count, sizeof(*diagnosis->blames));
    if (!scratch || !diagnosis->blames || timeline_make(summary, &diagnosis->timeline) < 0)
        return -ENOMEM;
    combine(diagnosis, in_step, scratch);
    if (diagnosis->straggler.seconds > 0 &&
        !diagnosis_matters(diagnosis, diagnosis->straggler.seconds))
        combine(diagnosis, false, scratch);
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
