/* Properties of the policy, over seeded random histories and in a closed loop with a model CPU. */
#include <math.h>
#include <sys/param.h>

#include "exporter/balance/restraint.h"
#include "tests/unit/base/harness.h"

enum { SEEDS = 200, STEPS = 3000 };

static unsigned short seed[3];

static double between(double least, double most)
{
    return least + (most - least) * erand48(seed);
}

static uint64_t ns_between(double least_s, double most_s)
{
    return (uint64_t)(1e9 * between(least_s, most_s));
}

static struct restraint_terms random_terms(int number)
{
    memcpy(seed, (unsigned short[]){1, 2, number}, sizeof(seed));
    return (struct restraint_terms){ns_between(1, 30), ns_between(1, 60), between(0.01, 2),
                                    .dry_run = false};
}

struct transition {
    const struct restraint_terms *terms;
    const struct observation *seen;
    struct restraint before, after;
    uint64_t last_pressure_ns;
    bool ever_across; /* since the restraint began */
    uint64_t began_ns;
};

/* Calm and pressed spells of any length, with CPU times that need not make sense. */
static void check_histories(void (*check)(const struct transition *), bool dry_run)
{
    int releases = 0;

    for (int number = 0; number < SEEDS; number++) {
        struct restraint_terms terms = random_terms(number);
        struct observation seen = {.now_ns = NS_PER_S, .max_cores = between(0.05, 64)};
        struct transition step = {&terms, .seen = &seen};
        double pressure = 0, across = number % 3 / 2.0;

        terms.dry_run = dry_run;
        for (int i = 0; i < STEPS; i++) {
            uint64_t gap_ns = ns_between(0, pressure > 0 ? 0.05 : 1);
            if (between(0, 1) < 0.01)
                pressure = fmax(between(-1, 1), 0);
            seen.now_ns += gap_ns;
            seen.held_ns = between(0, 1) < pressure ? ns_between(0.001, 0.05) : 0;
            seen.across_branches = seen.held_ns && between(0, 1) < across;
            seen.own_cpu_ns = (uint64_t)((double)gap_ns * fmax(between(-4, 4), 0));
            seen.protected_cpu_ns = (uint64_t)((double)gap_ns * fmax(between(-1, 1), 0));
            step.before = step.after;
            step.after = restraint_next(&terms, step.before, &seen);
            step.last_pressure_ns = seen.held_ns ? seen.now_ns : step.last_pressure_ns;
            step.began_ns = step.before.active ? step.began_ns : seen.now_ns;
            step.ever_across = (step.before.active && step.ever_across) || seen.across_branches;
            releases += step.before.active && !step.after.active;
            check(&step);
        }
    }
    assert_true(releases > SEEDS);
}

static void check_evidence(const struct transition *step)
{
    struct cpu_setting setting = restraint_setting(&step->after, step->seen->max_cores);

    if (!step->before.active)
        assert_int_equal(step->after.active, step->seen->held_ns > 0);
    assert_true(step->after.active || (!setting.weighting && setting.quota_cores == 0));
}

TEST(it_restrains_at_the_first_evidence_and_never_without)
{
    check_histories(check_evidence, false);
}

static void check_hold(const struct transition *step)
{
    uint64_t calm_ns = step->seen->now_ns - step->last_pressure_ns;

    if (step->before.active && calm_ns < step->terms->hold_ns)
        assert_true(step->after.active && step->after.by_weight >= step->before.by_weight);
    if (calm_ns >= RESTRAINT_LONGEST_HOLD * step->terms->hold_ns)
        assert_false(step->after.active);
}

TEST(it_holds_through_a_calm_and_lets_go_in_the_end)
{
    check_histories(check_hold, false);
}

static void check_quota(const struct transition *step)
{
    double most = step->seen->max_cores, quota = restraint_setting(&step->after, most).quota_cores;

    assert_true(quota == 0 || (quota >= fmin(step->terms->floor_cores, most) && quota <= most));
    assert_false(step->seen->held_ns && step->after.lending);
    if (step->before.quota_cores > 0 && step->after.active)
        assert_true(quota > 0 && step->after.quota_cores <= step->before.quota_cores);
}

TEST(a_quota_stays_between_the_floor_and_the_workloads_own_limit)
{
    check_histories(check_quota, false);
}

static void check_gentleness(const struct transition *step)
{
    if (step->seen->across_branches)
        assert_true(step->after.quota_cores > 0);
    else if (!step->ever_across && step->seen->now_ns - step->began_ns < NS_PER_S / 2)
        assert_true(step->after.quota_cores == 0);
}

TEST(a_quota_comes_first_only_where_weights_cannot_work)
{
    check_histories(check_gentleness, false);
}

static void check_dry_run(const struct transition *step)
{
    assert_true(step->ever_across || step->after.quota_cores == 0);
    assert_int_not_equal(restraint_action(&step->before, &step->after), ACTION_EASE);
}

TEST(a_dry_run_does_not_judge_a_step_that_was_never_taken)
{
    check_histories(check_dry_run, true);
}

/* One CPU, a job that always wants it, and a server of the same weight. */
struct machine {
    struct restraint_terms terms;
    struct restraint state;
    struct observation seen;
    bool across, weights_fail;
    double job_s, server_s;
    int actions;
};

static void run_machine(struct machine *machine, double seconds, double server_demand)
{
    static const double weights[] = {1, 0.5, 0.25, 0.125, 0.003};
    const uint64_t tick_ns = 10 * NS_PER_MS;

    for (int tick = 0; tick < (int)(seconds * 100); tick++) {
        struct cpu_setting setting = restraint_setting(&machine->state, 1);
        double weight = machine->across || machine->weights_fail ? 1 : weights[setting.weighting];
        double contested = fmin(weight / (1 + weight), setting.quota_cores ?: 1);
        double server = fmin(server_demand, 1 - contested);
        double job = fmin(1 - server, setting.quota_cores ?: 1);
        bool waits = server_demand > 0 && contested > 0.01;

        machine->seen = (struct observation){machine->seen.now_ns + tick_ns,
                                             waits ? (uint64_t)(contested * (double)tick_ns) : 0,
                                             waits && machine->across,
                                             (uint64_t)(job * (double)tick_ns),
                                             (uint64_t)(server * (double)tick_ns),
                                             1};
        struct restraint next = restraint_next(&machine->terms, machine->state, &machine->seen);
        machine->actions += restraint_action(&machine->state, &next) != ACTION_NONE;
        machine->state = next;
        machine->job_s += job / 100;
        machine->server_s += server / 100;
    }
}

static struct machine machine_with_floor(double floor)
{
    return (struct machine){.terms = {30 * NS_PER_S, 60 * NS_PER_S, floor, false}};
}

TEST(sustained_load_leaves_the_job_its_floor_and_the_server_the_rest)
{
    random_terms(0);
    for (int number = 0; number < SEEDS; number++) {
        double floor = between(0.05, 0.45);
        struct machine machine = machine_with_floor(floor);

        machine.across = number % 2;
        run_machine(&machine, 5, 1);
        machine.job_s = machine.actions = 0;
        run_machine(&machine, 20, 1);
        assert_true(machine.job_s / 20 >= 0.99 * floor);
        assert_true(machine.job_s / 20 <= fmin(2.5 * floor, 0.501));
        assert_true(machine.actions <= 1);
    }
}

TEST(short_bursts_pass_under_one_restraint_at_little_cost)
{
    for (int across = 0; across < 2; across++) {
        struct machine machine = machine_with_floor(0.1);

        machine.across = across;
        for (int burst = 0; burst < 10; burst++) {
            run_machine(&machine, 1.5, 0);
            run_machine(&machine, 0.5, 0.8);
        }
        assert_true(machine.actions <= 1 + 2 * across);
        assert_true(machine.server_s > 0.95 * 10 * 0.5 * 0.8);
        assert_true(machine.job_s > 0.9 * (20 - machine.server_s));
    }
}

TEST(a_weight_that_does_not_help_is_followed_by_a_quota)
{
    struct machine machine = machine_with_floor(0.1);

    machine.weights_fail = true;
    run_machine(&machine, 0.4, 1);
    assert_int_equal(restraint_step(&machine.state), STEP_IDLE);
    run_machine(&machine, 0.2, 1);
    assert_int_equal(restraint_step(&machine.state), STEP_QUOTA);
}

static int seconds_held(struct machine *machine)
{
    int seconds = 0;

    for (run_machine(machine, 0.1, 0.5); machine->state.active; seconds++)
        run_machine(machine, 1, 0);
    return seconds;
}

TEST(pressure_that_returns_within_the_cool_down_doubles_the_hold)
{
    struct machine machine = machine_with_floor(0.1);

    for (int i = 0; i < 5; i++)
        assert_int_equal(seconds_held(&machine), MIN(30 << i, 240));
    run_machine(&machine, 60, 0);
    assert_int_equal(seconds_held(&machine), 30);
}

TEST(after_a_withdrawal_it_stays_away_for_one_hold)
{
    struct machine machine = machine_with_floor(0.1);

    run_machine(&machine, 1, 1);
    machine.state = restraint_withdraw(&machine.terms, machine.state, machine.seen.now_ns);
    run_machine(&machine, 29.9, 1);
    assert_false(machine.state.active);
    run_machine(&machine, 0.2, 1);
    assert_true(machine.state.active);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_restrains_at_the_first_evidence_and_never_without),
        cmocka_unit_test(it_holds_through_a_calm_and_lets_go_in_the_end),
        cmocka_unit_test(a_quota_stays_between_the_floor_and_the_workloads_own_limit),
        cmocka_unit_test(a_quota_comes_first_only_where_weights_cannot_work),
        cmocka_unit_test(a_dry_run_does_not_judge_a_step_that_was_never_taken),
        cmocka_unit_test(sustained_load_leaves_the_job_its_floor_and_the_server_the_rest),
        cmocka_unit_test(short_bursts_pass_under_one_restraint_at_little_cost),
        cmocka_unit_test(a_weight_that_does_not_help_is_followed_by_a_quota),
        cmocka_unit_test(pressure_that_returns_within_the_cool_down_doubles_the_hold),
        cmocka_unit_test(after_a_withdrawal_it_stays_away_for_one_hold),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
