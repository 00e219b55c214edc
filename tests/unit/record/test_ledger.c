#include "tests/unit/base/harness.h"

#include "tests/unit/record/one_pod.h"

#define SECONDS(count) ((count)*NS_PER_S)

static struct one_pod one;
static struct window windows[8];
static size_t count;

static void keep(void *context, struct window *window)
{
    (void)context;
    assert_true(count < ARRAY_SIZE(windows));
    windows[count++] = *window;
}

static int set_up(void **state)
{
    (void)state;
    count = 0;
    one_pod_open(&one, keep, NULL);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    one_pod_done(&one);
    return 0;
}

/* The pod uses a second of CPU in that time. */
static void work(uint64_t seconds, enum ledger_step step)
{
    one_pod_inbox(&one)->totals[TOTAL_CPU_TIME] += NS_PER_S;
    one_pod_step(&one, SECONDS(seconds), step);
}

static void assert_window(size_t at, uint64_t length_s, uint64_t cpu_s, bool last)
{
    assert_true(at < count);
    assert_int_equal(windows[at].sequence, at);
    assert_int_equal(windows[at].end_ns - windows[at].start_ns, SECONDS(length_s));
    assert_int_equal(windows[at].measures.totals[TOTAL_CPU_TIME], SECONDS(cpu_s));
    assert_int_equal(windows[at].last, last);
}

static uint64_t cpu_s_of_class(const char *class)
{
    AUTO_ARENA arena = {0};
    struct metric_set set = {0};

    series_table_export(one.series, &arena, &set);
    for (size_t i = 0; set.count && i < set.metrics->point_count; i++)
        if (!strcmp(attrs_string(&set.metrics->points[i].attrs, "runprobe.workload.class"), class))
            return (uint64_t)set.metrics->points[i].value;
    return 0;
}

TEST(windows_join_and_add_up_to_the_metrics)
{
    work(20, LEDGER_SETTLE);
    assert_int_equal(count, 0);
    assert_int_equal(cpu_s_of_class("training"), 1);
    one.lost[SIGNAL_DNS] = 3;
    work(40, LEDGER_NEXT_WINDOW);
    work(60, LEDGER_NEXT_WINDOW);
    assert_window(0, 60, 2, false);
    assert_window(1, 60, 1, false);
    assert_int_equal(windows[0].end_ns, windows[1].start_ns);
    assert_true(windows[0].lost[SIGNAL_DNS] == 3 && windows[1].lost[SIGNAL_DNS] == 0);
    assert_int_equal(cpu_s_of_class("training"), 3);
}

TEST(a_pod_that_is_named_late_loses_nothing)
{
    one.named = false;
    work(60, LEDGER_NEXT_WINDOW);
    assert_false(ledger_has_window_due(one.ledger, LEDGER_WAITING_PODS, one.now));
    one.named = true;
    assert_true(ledger_has_window_due(one.ledger, LEDGER_WAITING_PODS, one.now));
    work(5, LEDGER_SETTLE);
    assert_window(0, 65, 2, false);
    assert_true(cpu_s_of_class("training") == 2 && cpu_s_of_class("unknown") == 0);
}

TEST(a_pod_that_is_never_named_is_counted_and_forgotten)
{
    struct ledger_stats stats;

    one.named = false;
    work(120, LEDGER_NEXT_WINDOW);
    assert_int_equal(cpu_s_of_class("unknown"), 1);
    one.emptied_ns = one.now.monotonic_ns;
    one_pod_step(&one, SECONDS(600), LEDGER_NEXT_WINDOW);
    ledger_stats(one.ledger, &stats);
    assert_true(count == 0 && stats.pods == 0 && stats.pods_never_named == 1);
}

TEST(the_last_window_ends_when_the_cgroup_emptied_and_the_reason_can_follow)
{
    one.emptied_ns = one.now.monotonic_ns + SECONDS(9);
    work(10, LEDGER_SETTLE);
    assert_int_equal(count, 0);
    one_pod_step(&one, SECONDS(2), LEDGER_SETTLE);
    assert_window(0, 9, 1, true);
    one.pod.ended = true;
    one_pod_step(&one, SECONDS(10), LEDGER_SETTLE);
    one_pod_step(&one, SECONDS(10), LEDGER_NEXT_WINDOW);
    assert_int_equal(count, 2);
    assert_true(windows[1].last && windows[1].end_ns - windows[1].start_ns < NS_PER_MS);
}

TEST(a_step_of_the_wall_clock_neither_stretches_a_window_nor_overlaps_two)
{
    one.now.wall_ns += SECONDS(3600);
    work(60, LEDGER_NEXT_WINDOW);
    assert_window(0, 60, 1, false);
    one.now.wall_ns -= SECONDS(7200);
    work(100, LEDGER_NEXT_WINDOW);
    assert_window(1, 99, 1, false);
    assert_int_equal(windows[0].end_ns, windows[1].start_ns);
}

TEST(what_is_no_run_or_finds_the_ledger_full_is_still_in_the_metrics)
{
    struct ledger_stats stats;

    one.pod.run.id[0] = '\0';
    one_pod_inbox(&one);
    ledger_inbox(one.ledger, &(struct owner){"other", .container = ""})->totals[TOTAL_CPU_TIME] +=
        SECONDS(2);
    ledger_inbox(one.ledger, &(struct owner){.pod = ""})->totals[TOTAL_CPU_TIME] += SECONDS(3);
    work(60, LEDGER_NEXT_WINDOW);
    ledger_stats(one.ledger, &stats);
    assert_true(count == 0 && stats.refused == 1);
    assert_true(cpu_s_of_class("training") == 1 && cpu_s_of_class("unknown") == 2 &&
                cpu_s_of_class("system") == 3);
}

#define ledger_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ledger_test(windows_join_and_add_up_to_the_metrics),
        ledger_test(a_pod_that_is_named_late_loses_nothing),
        ledger_test(a_pod_that_is_never_named_is_counted_and_forgotten),
        ledger_test(the_last_window_ends_when_the_cgroup_emptied_and_the_reason_can_follow),
        ledger_test(a_step_of_the_wall_clock_neither_stretches_a_window_nor_overlaps_two),
        ledger_test(what_is_no_run_or_finds_the_ledger_full_is_still_in_the_metrics),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
