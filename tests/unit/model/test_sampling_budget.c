#include "tests/unit/base/harness.h"

#include "exporter/base/clock.h"
#include "exporter/model/sampling_budget.h"

struct node {
    struct sampling_budget budget;
    struct sampling_use use;
    int changes;
};

#define NODE ((struct node){.budget = {.cpus = 0.02, .most_halvings = 8}})

/* The rates are those that a second would have with no halving. */
static int run(struct node *node, int seconds, uint64_t cpu_ms, uint64_t samples)
{
    for (int i = 0; i < seconds; i++) {
        int before = node->budget.halvings;

        node->use.at_ns += NS_PER_S;
        node->use.cpu_ns += cpu_ms * NS_PER_MS >> before;
        node->use.samples += samples >> before;
        node->changes += sampling_budget_update(&node->budget, node->use) != before;
    }
    return node->budget.halvings;
}

TEST(a_node_within_its_budget_keeps_its_rate_through_a_burst)
{
    struct node node = NODE;

    run(&node, 1, 100, 6000);
    assert_int_equal(run(&node, 60, 10, 2000), 0);
    assert_int_equal(node.changes, 0);
}

TEST(costly_samples_are_thinned_just_enough_and_the_rate_then_holds)
{
    struct node node = NODE;

    assert_int_equal(run(&node, 2, 150, 100), 3);
    assert_int_equal(run(&node, 600, 150, 100), 3);
    assert_int_equal(node.changes, 1);
}

TEST(many_cheap_samples_are_thinned_within_a_second)
{
    struct node node = NODE;

    assert_int_equal(run(&node, 1, 1, 40000), 4);
}

TEST(the_full_rate_comes_back_after_any_storm)
{
    struct node node = NODE;

    assert_int_equal(run(&node, 30, 100000, 100000000), 8);
    assert_int_equal(run(&node, 20, 2, 200), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_within_its_budget_keeps_its_rate_through_a_burst),
        cmocka_unit_test(costly_samples_are_thinned_just_enough_and_the_rate_then_holds),
        cmocka_unit_test(many_cheap_samples_are_thinned_within_a_second),
        cmocka_unit_test(the_full_rate_comes_back_after_any_storm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
