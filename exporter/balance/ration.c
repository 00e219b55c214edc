#include "exporter/balance/ration.h"

#include <math.h>
#include <sys/param.h>

/* What was queued before a limit closed still has to pass. */
#define DRAIN_NS (200 * NS_PER_MS)
#define TRIAL_NS (300 * NS_PER_MS)
#define QUIET_NS (500 * NS_PER_MS)

enum { MOST_FUTILE_CUTS = 3 };

static void start_trial(struct ration *state, uint64_t now_ns)
{
    state->trial = (struct trial){.start_ns = now_ns + DRAIN_NS};
}

static struct ration released(const struct ration *state, uint64_t now_ns)
{
    return (struct ration){.hold_ns = state->hold_ns,
                           .released_ns = state->active ? now_ns : state->released_ns};
}

struct ration ration_withdraw(const struct ration_terms *terms, struct ration state,
                              uint64_t now_ns)
{
    state = released(&state, now_ns);
    state.barred_until_ns = now_ns + terms->hold_ns;
    return state;
}

static void begin(const struct ration_terms *terms, struct ration *state,
                  const struct ration_sight *seen)
{
    state->active = true;
    state->hold_ns =
        next_hold_ns(terms->hold_ns, state->hold_ns,
                     state->released_ns && seen->now_ns - state->released_ns < terms->cool_down_ns);
    state->limit = fmax(seen->used / 4, terms->floor);
    state->first_strain = state->cut_strain = seen->strain;
    state->pressed_ns = state->busy_ns = seen->now_ns;
    start_trial(state, seen->now_ns);
}

/* A slow disk is over the target with nobody else on it, so cuts go on only while they help. */
static struct ration judge(const struct ration_terms *terms, struct ration state, double strain,
                           uint64_t now_ns)
{
    bool is_futile = terms->is_rate && !terms->dry_run && strain > 0.9 * state.first_strain;

    state.trial = (struct trial){.start_ns = now_ns};
    state.futile_cuts = is_futile && strain > 1 ? state.futile_cuts + 1 : 0;
    if (strain <= 1)
        return state;
    if (state.futile_cuts > MOST_FUTILE_CUTS)
        return ration_withdraw(terms, state, now_ns);
    state.pressed_ns = now_ns;
    if (terms->dry_run || (terms->is_rate && !is_futile && strain > 0.75 * state.cut_strain &&
                           strain < 1.5 * state.cut_strain))
        return state;
    state.limit = fmax(state.limit / 2, terms->floor);
    state.cut_strain = strain;
    start_trial(&state, now_ns);
    return state;
}

struct ration ration_next(const struct ration_terms *terms, struct ration state,
                          const struct ration_sight *seen)
{
    uint64_t now_ns = seen->now_ns;

    if (!state.active) {
        if (seen->strain > 1 && seen->used > terms->floor && now_ns >= state.barred_until_ns)
            begin(terms, &state, seen);
        return state;
    }
    if (now_ns - state.pressed_ns >= state.hold_ns)
        return released(&state, now_ns);
    if (seen->busy)
        state.busy_ns = now_ns;
    if (state.lending)
        start_trial(&state, now_ns);
    state.lending = terms->is_rate && now_ns - state.busy_ns >= QUIET_NS;
    if (seen->strain < 0 || now_ns < state.trial.start_ns)
        return state;
    state.trial.strain += seen->strain;
    state.trial.sights++;
    return now_ns - state.trial.start_ns < TRIAL_NS
               ? state
               : judge(terms, state, state.trial.strain / state.trial.sights, now_ns);
}

enum balance_action ration_action(const struct ration *before, const struct ration *after)
{
    if (before->active != after->active)
        return after->active ? ACTION_RESTRAIN : ACTION_RELEASE;
    return after->limit < before->limit ? ACTION_TIGHTEN : ACTION_NONE;
}
