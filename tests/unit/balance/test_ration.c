/* A ration in a closed loop with a model of what the protected wait. */
#include "exporter/balance/ration.h"
#include "tests/unit/base/harness.h"

static const struct ration_terms rate = {30 * NS_PER_S, 60 * NS_PER_S, 10, .is_rate = true};

struct world {
    struct ration ration;
    uint64_t now_ns;
};

/* The protected wait by `base`, and by 1 more for each 100 that the job may use. */
static void pass(struct world *world, const struct ration_terms *terms, double base, bool busy,
                 int tenths)
{
    for (; tenths > 0; tenths--) {
        const struct ration *ration = &world->ration;
        double used = ration->active && !ration->lending ? ration->limit : 1600;

        world->now_ns += NS_PER_S / 10;
        world->ration = ration_next(
            terms, *ration,
            &(struct ration_sight){world->now_ns, busy, busy ? base + used / 100 : -1, used});
    }
}

static void cuts_end_at_the_target_and_the_limit_after_a_hold(void **state)
{
    struct world world = {0};

    (void)state;
    pass(&world, &rate, 0, true, 100);
    assert_true(world.ration.active && world.ration.limit == 100);
    pass(&world, &rate, 0, false, 220);
    assert_false(world.ration.active);
    pass(&world, &rate, 0, true, 1);
    assert_int_equal(world.ration.hold_ns, 2 * rate.hold_ns);
}

static void cuts_end_when_they_stop_helping(void **state)
{
    struct world world = {0};

    (void)state;
    pass(&world, &rate, 8, true, 200);
    assert_true(world.ration.active && world.ration.limit == 200);
}

static void a_job_that_is_not_the_cause_is_let_go(void **state)
{
    struct world world = {0};

    (void)state;
    pass(&world, &rate, 1000, true, 100);
    assert_false(world.ration.active);
    assert_true(world.ration.barred_until_ns > world.now_ns);
}

static void the_floor_holds(void **state)
{
    struct ration_terms terms = {rate.hold_ns, .floor = 300};
    struct world world = {0};

    (void)state;
    pass(&world, &terms, 8, true, 200);
    assert_true(world.ration.limit == 300);
    terms.floor = 1600;
    world = (struct world){0};
    pass(&world, &terms, 8, true, 200);
    assert_false(world.ration.active);
}

static void a_rate_is_lent_while_the_protected_are_quiet(void **state)
{
    struct world world = {0};

    (void)state;
    pass(&world, &rate, 0, true, 50);
    pass(&world, &rate, 0, false, 6);
    assert_true(world.ration.lending);
    pass(&world, &rate, 0, true, 1);
    assert_false(world.ration.lending);
    pass(&world, &rate, 0, true, 50);
    assert_true(world.ration.limit == 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cuts_end_at_the_target_and_the_limit_after_a_hold),
        cmocka_unit_test(cuts_end_when_they_stop_helping),
        cmocka_unit_test(a_job_that_is_not_the_cause_is_let_go),
        cmocka_unit_test(the_floor_holds),
        cmocka_unit_test(a_rate_is_lent_while_the_protected_are_quiet),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
