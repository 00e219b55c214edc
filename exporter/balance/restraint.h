/* How far one yielding workload is held back, as a pure function. See docs/balance.md. */
#pragma once

#include <stdbool.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/model/resource.h"

/* Each is stricter than the one before. */
enum weighting { WEIGHT_ORIGINAL, WEIGHT_HALF, WEIGHT_QUARTER, WEIGHT_EIGHTH, WEIGHT_IDLE };

struct cpu_setting {
    enum weighting weighting;
    double quota_cores; /* 0 for the original */
};

struct restraint_terms {
    uint64_t hold_ns, cool_down_ns;
    double floor_cores;
    bool dry_run; /* nothing takes effect, so a step cannot be judged */
};

/* The amounts are since the last observation. */
struct observation {
    uint64_t now_ns;
    uint64_t held_ns;     /* its time on a CPU while the protected waited past their target */
    bool across_branches; /* its weight means nothing to the workload that waited */
    uint64_t own_cpu_ns, protected_cpu_ns;
    double max_cores; /* what its own limits let it use */
};

/* Amounts since a moment. */
struct span_of_use {
    uint64_t start_ns, cpu_ns, held_ns;
};

enum { RESTRAINT_LONGEST_HOLD = 8 }; /* times the terms' */

/* Pressure soon after a release is a relapse. */
static inline uint64_t next_hold_ns(uint64_t usual_ns, uint64_t last_ns, bool relapse)
{
    return relapse ? MIN(2 * last_ns, RESTRAINT_LONGEST_HOLD * usual_ns) : usual_ns;
}

/* Starts as {0}. Times are monotonic. */
struct restraint {
    bool active, by_weight;
    enum weighting weighting;
    double quota_cores;
    bool lending; /* the protected are idle, so the quota is opened to `max_cores` */

    uint64_t hold_ns, pressed_ns, released_ns;
    uint64_t barred_until_ns;
    double used_cores; /* in the last review */
    double credit_s;   /* CPU time that it has had beyond its floor */
    struct span_of_use review, trial, load;
};

struct restraint restraint_next(const struct restraint_terms *terms, struct restraint state,
                                const struct observation *seen);
/* Lets go, and stays away for one hold: somebody else has set a value, or a write failed. */
struct restraint restraint_withdraw(const struct restraint_terms *terms, struct restraint state,
                                    uint64_t now_ns);

struct cpu_setting restraint_setting(const struct restraint *state, double max_cores);
/* How soon the next observation is due. */
uint64_t restraint_interval_ns(const struct restraint *state);

/* A ration's step is STEP_RATION and its resource. */
enum balance_step {
    STEP_WEIGHT,
    STEP_IDLE,
    STEP_QUOTA,
    STEP_RATION,
    STEP_COUNT = STEP_RATION + RATIONS
};

extern const char *const balance_step_names[STEP_COUNT];

/* The strictest one in force. */
enum balance_step restraint_step(const struct restraint *state);

enum balance_action {
    ACTION_RESTRAIN,
    ACTION_TIGHTEN,
    ACTION_EASE,
    ACTION_RELEASE,
    ACTION_COUNT,
    ACTION_NONE = ACTION_COUNT,
};

extern const char *const balance_action_names[ACTION_COUNT];

/* Lending is no action: the restraint stands. */
enum balance_action restraint_action(const struct restraint *before, const struct restraint *after);
