#include "exporter/balance/restraint.h"

#include <math.h>
#include <sys/param.h>

#define REVIEW_NS (100 * NS_PER_MS)
#define LOAD_SPAN_NS (20 * NS_PER_MS)
#define WEIGHT_TRIAL_NS (500 * NS_PER_MS)
#define QUOTA_TRIAL_NS (100 * NS_PER_MS)
/* A step has failed if the protected still wait for this much of the time. */
#define FAILING_SHARE 0.1
#define BUSY_CORES 0.25
/* In seconds at the floor. The credit lets a burst pass under cpu.idle. */
#define MOST_CREDIT 1.0
#define MOST_DEBT 0.5

const char *const balance_step_names[STEP_COUNT] = {"weight", "idle",   "quota",
                                                    "io",     "memory", "network"};
const char *const balance_action_names[ACTION_COUNT] = {"restrain", "tighten", "ease", "release"};

static struct span_of_use starting(uint64_t now_ns)
{
    return (struct span_of_use){.start_ns = now_ns};
}

static void cut_quota(const struct restraint_terms *terms, struct restraint *state,
                      const struct observation *seen)
{
    double used =
        state->used_cores > 0 ? fmin(state->used_cores, seen->max_cores) : seen->max_cores;

    state->quota_cores =
        fmax(state->quota_cores > 0 ? state->quota_cores / 2 : used / 4, terms->floor_cores);
    state->trial = state->load = starting(seen->now_ns);
}

static void begin(const struct restraint_terms *terms, struct restraint *state, uint64_t now_ns)
{
    bool relapse = state->released_ns && now_ns - state->released_ns < terms->cool_down_ns;

    state->active = true;
    state->hold_ns = next_hold_ns(terms->hold_ns, state->hold_ns, relapse);
    state->credit_s = MOST_CREDIT * terms->floor_cores;
    state->review = state->trial = starting(now_ns);
}

static void meet_pressure(const struct restraint_terms *terms, struct restraint *state,
                          const struct observation *seen)
{
    if (!state->active)
        begin(terms, state, seen->now_ns);
    else
        state->trial.held_ns += seen->held_ns;
    state->pressed_ns = seen->now_ns;
    if (state->lending) {
        state->lending = false;
        state->trial = state->load = starting(seen->now_ns);
    }
    if (state->quota_cores > 0)
        return;
    if (seen->across_branches) {
        cut_quota(terms, state, seen);
    } else if (!state->by_weight) {
        state->by_weight = true;
        state->weighting = WEIGHT_IDLE;
    }
}

/* A notch about halves its share, so tightening needs over twice the floor, or all it can use. */
static void keep_floor(const struct restraint_terms *terms, struct restraint *state,
                       double length_s, double max_cores)
{
    double floor = terms->floor_cores;
    double credit_s = state->credit_s + (state->used_cores - floor) * length_s;

    state->credit_s = fmax(fmin(credit_s, MOST_CREDIT * floor), -MOST_DEBT * floor);
    if (credit_s < 0 && state->used_cores < 1.1 * floor && state->weighting > WEIGHT_ORIGINAL)
        state->weighting--;
    else if (credit_s >= MOST_CREDIT * floor && state->weighting < WEIGHT_IDLE &&
             state->used_cores > fmin(2.5 * floor, 0.9 * max_cores))
        state->weighting++;
}

static void review_use(const struct restraint_terms *terms, struct restraint *state,
                       const struct observation *seen)
{
    uint64_t length_ns = seen->now_ns - state->review.start_ns;

    state->review.cpu_ns += seen->own_cpu_ns;
    if (length_ns < REVIEW_NS)
        return;
    state->used_cores =
        state->review.start_ns ? (double)state->review.cpu_ns / (double)length_ns : 0;
    state->review = starting(seen->now_ns);
    if (state->by_weight && !terms->dry_run)
        keep_floor(terms, state, seconds_of(length_ns), seen->max_cores);
}

static void judge_step(const struct restraint_terms *terms, struct restraint *state,
                       const struct observation *seen)
{
    struct span_of_use *trial = &state->trial;
    uint64_t length_ns = seen->now_ns - trial->start_ns;
    bool by_quota = state->quota_cores > 0;

    trial->cpu_ns += seen->protected_cpu_ns;
    /* Waits that the floor causes are meant. */
    bool eased = !by_quota && state->weighting != WEIGHT_IDLE;
    if (!eased && length_ns < (by_quota ? QUOTA_TRIAL_NS : WEIGHT_TRIAL_NS))
        return;
    if (!eased && (double)trial->held_ns > FAILING_SHARE * (double)MAX(length_ns, trial->cpu_ns))
        cut_quota(terms, state, seen);
    else
        *trial = starting(seen->now_ns);
}

/* By the CPU time of the protected, which restraint does not hide as it hides their waits. */
static void lend_if_quiet(struct restraint *state, const struct observation *seen)
{
    uint64_t length_ns = seen->now_ns - state->load.start_ns;

    if (length_ns > 0)
        state->load.cpu_ns += seen->protected_cpu_ns;
    if (length_ns < LOAD_SPAN_NS || seen->held_ns)
        return;
    state->lending = (double)state->load.cpu_ns < BUSY_CORES * (double)length_ns;
    state->load = starting(seen->now_ns);
}

static struct restraint released(const struct restraint *state, uint64_t now_ns)
{
    return (struct restraint){.hold_ns = state->hold_ns,
                              .released_ns = state->active ? now_ns : state->released_ns,
                              .review = state->review};
}

struct restraint restraint_next(const struct restraint_terms *terms, struct restraint state,
                                const struct observation *seen)
{
    review_use(terms, &state, seen);
    if (seen->held_ns && seen->now_ns >= state.barred_until_ns)
        meet_pressure(terms, &state, seen);
    if (state.active && seen->now_ns - state.pressed_ns >= state.hold_ns)
        return released(&state, seen->now_ns);
    if (!state.active || terms->dry_run)
        return state;
    judge_step(terms, &state, seen);
    if (state.quota_cores > 0 && !state.lending)
        lend_if_quiet(&state, seen);
    return state;
}

struct restraint restraint_withdraw(const struct restraint_terms *terms, struct restraint state,
                                    uint64_t now_ns)
{
    state = released(&state, now_ns);
    state.barred_until_ns = now_ns + terms->hold_ns;
    return state;
}

struct cpu_setting restraint_setting(const struct restraint *state, double max_cores)
{
    return (struct cpu_setting){state->weighting,
                                state->lending ? max_cores : fmin(state->quota_cores, max_cores)};
}

uint64_t restraint_interval_ns(const struct restraint *state)
{
    if (!state->active)
        return NS_PER_S;
    return state->quota_cores > 0 && !state->lending ? LOAD_SPAN_NS : REVIEW_NS;
}

enum balance_step restraint_step(const struct restraint *state)
{
    if (state->quota_cores > 0)
        return STEP_QUOTA;
    return state->weighting == WEIGHT_IDLE ? STEP_IDLE : STEP_WEIGHT;
}

enum balance_action restraint_action(const struct restraint *before, const struct restraint *after)
{
    if (before->active != after->active)
        return after->active ? ACTION_RESTRAIN : ACTION_RELEASE;
    if (after->quota_cores != before->quota_cores || after->weighting > before->weighting)
        return ACTION_TIGHTEN;
    return after->weighting < before->weighting ? ACTION_EASE : ACTION_NONE;
}
