#include "tests/unit/base/harness.h"

#include "exporter/base/clock.h"
#include "exporter/model/steps.h"
#include "exporter/model/withhold.h"

#define AUTO_LOOPS __attribute__((cleanup(python_loops_done))) struct python_loops
#define RUN_NS (100 * NS_PER_S)

static void add(struct python_loops *loops, uint16_t order, enum training training, int turns,
                uint64_t ms)
{
    struct python_loop loop = {{1, order, 0, 0},
                               .training = training,
                               .is_exact = true,
                               .frame = "train@secret.py:7",
                               .turns = turns};

    for (int i = 0; i < turns; i++)
        python_loop_add_time(&loop, ms * NS_PER_MS);
    python_loops_add(loops, &loop);
}

static int chosen(const struct python_loops *loops)
{
    const struct python_loop *loop = python_loops_choose(loops, RUN_NS);

    return loop ? loop->name.order : -1;
}

TEST(steps_are_inside_epochs_and_outside_samples)
{
    AUTO_LOOPS loops = {0};

    add(&loops, 0, TRAINS_NOT, 5, 18000);
    assert_int_equal(chosen(&loops), 0);
    add(&loops, 4, TRAINS_NOT, 300, 300);
    add(&loops, 8, TRAINS_NOT, 4800, 17);
    assert_int_equal(chosen(&loops), 4);
}

TEST(the_loop_that_calls_the_optimizer_counts)
{
    AUTO_LOOPS loops = {0};

    add(&loops, 0, TRAINS_NOT, 600, 100);
    add(&loops, 4, TRAINS_OPTIMIZER, 100, 400);
    add(&loops, 8, TRAINS_BACKWARD, 800, 48);
    assert_int_equal(chosen(&loops), 4);
}

TEST(a_few_turns_or_a_small_part_of_the_run_are_no_period)
{
    AUTO_LOOPS loops = {0};

    add(&loops, 0, TRAINS_NOT, 3, 30000);
    add(&loops, 4, TRAINS_NOT, 100, 100);
    assert_int_equal(chosen(&loops), -1);
}

TEST(steps_too_quick_to_count_do_not_give_way_to_their_epochs)
{
    AUTO_LOOPS loops = {0};

    add(&loops, 0, TRAINS_OPTIMIZER, 9, 10000);
    add(&loops, 4, TRAINS_OPTIMIZER, 360, 250);
    loops.items[1].quick_turns = 20000;
    assert_int_equal(chosen(&loops), -1);
}

TEST(without_stacks_a_loop_keeps_its_times_and_loses_its_name)
{
    AUTO_LOOPS loops = {0};
    AUTO_LOOPS read = {0};
    AUTO_ARENA arena = {0};
    struct span span = {0};

    add(&loops, 0, TRAINS_NOT, 500, 120);
    attrs_set_string(&arena, &span.attrs, "runprobe.python.loops",
                     python_loops_text(&arena, &loops, 2000));
    assert_contains(span.attrs.items->string, "secret.py");
    span_withhold(&arena, &span, PRIVACY_OPEN);
    assert_null(strstr(span.attrs.items->string, "secret"));
    python_loops_add_text(&read, span.attrs.items->string);
    assert_int_equal(read.items->turns, 500);
    assert_float_equal(python_loop_quantile_s(read.items, 0.5), 0.12, 0.003);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_are_inside_epochs_and_outside_samples),
        cmocka_unit_test(the_loop_that_calls_the_optimizer_counts),
        cmocka_unit_test(a_few_turns_or_a_small_part_of_the_run_are_no_period),
        cmocka_unit_test(steps_too_quick_to_count_do_not_give_way_to_their_epochs),
        cmocka_unit_test(without_stacks_a_loop_keeps_its_times_and_loses_its_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
