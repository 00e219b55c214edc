/*
 * Combines the replicas' costs into the run's. Replicas wait for each other, so at each moment the
 * run loses what its worst replica loses, never the sum. See docs/diagnosis.md.
 */
#pragma once

#include "exporter/rules/timeline.h"

/* Of the stragglers' time, from which a replica has a finding of its own. */
#define STRAGGLER_LARGE_PART 0.15
enum { MAX_STRAGGLERS = 7 };

/* Seconds lost, and when. */
struct loss {
    double seconds;
    double by_slot[TIMELINE_SLOTS];
};

/* The seconds for which the run was charged with one replica's costs. */
struct blame {
    double all_s[CAUSE_COUNT];
    double alone_s[CAUSE_COUNT]; /* of those, beyond what the other replicas had */
    double late_s;               /* for which the others waited for its own work */
};

struct diagnosis {
    const struct summary *summary;
    struct timeline timeline;
    double observed_s;
    struct loss causes[CAUSE_COUNT]; /* without the straggler's part, if there is one */
    struct loss straggler;           /* zero unless it is worth a finding */
    size_t straggler_at[TIMELINE_SLOTS];
    struct blame *blames; /* for each replica */
};

int diagnosis_make(const struct summary *summary, struct diagnosis *diagnosis);
void diagnosis_done(struct diagnosis *diagnosis);

/* Whether a loss is large enough to tell the user of. */
bool diagnosis_matters(const struct diagnosis *diagnosis, double seconds);
double diagnosis_straggler_s(const struct diagnosis *diagnosis, size_t replica);
