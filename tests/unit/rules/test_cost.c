#include "tests/unit/base/harness.h"

#include "exporter/base/clock.h"
#include "exporter/rules/cost.h"
#include "exporter/rules/symptoms.h"

#define WINDOW (60 * NS_PER_S)

enum { NO_STALL = -1 };

static void add_thread(struct cost_evidence *evidence, uint64_t birth_order, double cpu_s,
                       int reason, double stall_s)
{
    struct loop_thread thread = {birth_order, .times = {ns_of(cpu_s)}};

    if (reason != NO_STALL) {
        uint64_t ns = thread.times[1 + reason] = ns_of(stall_s);
        evidence->totals[TOTAL_OFFCPU + reason] += ns;
        if (ns > evidence->worst_thread_ns[reason])
            evidence->worst_thread_ns[reason] = ns;
    }
    loop_offer(&evidence->candidates, &thread);
}

static void assert_cost(const struct cost_evidence *evidence, enum cause cause, double least,
                        double likely, double most)
{
    struct costs costs;

    costs_estimate(evidence, WINDOW, &costs);
    assert_float_equal(seconds_of(costs.ns[cause][ESTIMATE_LEAST]), least, 0.001);
    assert_float_equal(seconds_of(costs.ns[cause][ESTIMATE_LIKELY]), likely, 0.001);
    assert_float_equal(seconds_of(costs.ns[cause][ESTIMATE_MOST]), most, 0.001);
}

TEST(the_loop_is_the_oldest_thread_at_work)
{
    struct cost_evidence evidence = {0};

    for (int loader = 40; loader > 8; loader--)
        add_thread(&evidence, loader, 20 + loader, NO_STALL, 0);
    for (int wrapper = 1; wrapper < 8; wrapper++)
        add_thread(&evidence, wrapper, 0.01 * wrapper, NO_STALL, 0);
    add_thread(&evidence, 8, 5, NO_STALL, 0);
    assert_int_equal(loop_choose(&evidence.candidates, WINDOW)->birth_order, 8);
}

TEST(a_stall_of_the_loop_itself_is_certain_and_counts_once)
{
    struct cost_evidence evidence = {0};

    add_thread(&evidence, 1, 20, REASON_DISK, 15);
    assert_cost(&evidence, CAUSE_DISK, 15, 15, 15);
}

TEST(stalled_loaders_cost_nothing_while_the_loop_never_waits)
{
    struct cost_evidence evidence = {0};

    add_thread(&evidence, 1, 60, NO_STALL, 0);
    add_thread(&evidence, 2, 5, REASON_DISK, 50);
    assert_cost(&evidence, CAUSE_DISK, 0, 0, 0);
}

TEST(stalled_loaders_cost_what_the_loop_slept_through)
{
    struct cost_evidence evidence = {0};

    add_thread(&evidence, 1, 20, NO_STALL, 0);
    for (int loader = 2; loader < 6; loader++)
        add_thread(&evidence, loader, 45, REASON_REMOTE_FS, 15);
    assert_cost(&evidence, CAUSE_REMOTE_FS, 0, 15, 40);
}

TEST(queueing_is_split_by_who_held_the_cpu)
{
    struct cost_evidence evidence = {.totals = {[TOTAL_RUNQUEUE_OWN] = 10 * NS_PER_S,
                                                [TOTAL_RUNQUEUE_WORKLOADS] = 20 * NS_PER_S,
                                                [TOTAL_RUNQUEUE_SYSTEM] = 10 * NS_PER_S}};

    add_thread(&evidence, 1, 20, REASON_RUNQUEUE, 40);
    assert_cost(&evidence, CAUSE_NEIGHBOR, 30, 30, 30);
    assert_cost(&evidence, CAUSE_OVERSUBSCRIBED, 0, 10, 10);
}

TEST(syns_alone_are_no_packet_loss)
{
    struct cost_evidence evidence = {.totals = {[TOTAL_TCP_RETRANSMITTED] = 4,
                                                [TOTAL_TCP_CONNECT] = 4,
                                                [TOTAL_TCP_TIMEOUT_TIME] = 15 * NS_PER_S}};

    assert_cost(&evidence, CAUSE_TCP, 0, 0, 0);
    evidence.totals[TOTAL_TCP_RETRANSMITTED] = 40;
    assert_cost(&evidence, CAUSE_TCP, 0, 15, 15);
}

TEST(costs_never_exceed_the_window_and_lie_in_their_ranges)
{
    unsigned seed = 7;

    for (int round = 0; round < 5000; round++) {
        struct cost_evidence evidence = {0};
        struct costs costs;
        uint64_t sum = 0;

        for (int total = TOTAL_RUNQUEUE_OWN; total < TOTAL_COUNT; total++)
            evidence.totals[total] = rand_r(&seed) % 3 ? 0 : rand_r(&seed) % 200 * NS_PER_S;
        for (int thread = rand_r(&seed) % 12; thread > 0; thread--)
            add_thread(&evidence, rand_r(&seed), rand_r(&seed) % 50, rand_r(&seed) % STALL_COUNT,
                       rand_r(&seed) % 50);
        costs_estimate(&evidence, WINDOW, &costs);
        for (int cause = 0; cause < CAUSE_COUNT; cause++) {
            const uint64_t *ns = costs.ns[cause];
            assert_in_range(ns[ESTIMATE_LIKELY], ns[ESTIMATE_LEAST], ns[ESTIMATE_MOST] + 1);
            assert_true(ns[ESTIMATE_MOST] <= WINDOW);
            sum += ns[ESTIMATE_LIKELY];
        }
        assert_true(sum <= WINDOW);
    }
}

static struct span labelled(struct arena *arena, const char *role, int index, double throttled_s,
                            double disk_s)
{
    struct span span = {.end_ns = WINDOW};
    struct sum sum = {0};

    attrs_set_string(arena, &span.attrs, "ml.replica.role", role);
    attrs_set_int(arena, &span.attrs, "ml.replica.index", index);
    sum.totals[TOTAL_COST_OF(CAUSE_THROTTLED)] = ns_of(throttled_s);
    sum.totals[TOTAL_COST_OF(CAUSE_DISK)] = ns_of(disk_s);
    symptoms_label(&sum, arena, &span);
    return span;
}

TEST(a_span_is_named_by_replica_and_gravest_symptom_from_a_bounded_set)
{
    AUTO_ARENA arena = {0};
    struct span sick = labelled(&arena, "Worker", 3, 30, 10),
                well = labelled(&arena, "<script>", 700, 5, 0);

    assert_string_equal(sick.name, "worker-3: cpu_throttled");
    assert_string_equal(sick.error, "cpu_throttled");
    assert_true(attrs_bool(&sick.attrs, "runprobe.symptom.disk_slow"));
    assert_string_equal(well.name, "replica-64+");
    assert_null(well.error);
    assert_null(attrs_find(&well.attrs, "runprobe.symptom"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loop_is_the_oldest_thread_at_work),
        cmocka_unit_test(a_stall_of_the_loop_itself_is_certain_and_counts_once),
        cmocka_unit_test(stalled_loaders_cost_nothing_while_the_loop_never_waits),
        cmocka_unit_test(stalled_loaders_cost_what_the_loop_slept_through),
        cmocka_unit_test(queueing_is_split_by_who_held_the_cpu),
        cmocka_unit_test(syns_alone_are_no_packet_loss),
        cmocka_unit_test(costs_never_exceed_the_window_and_lie_in_their_ranges),
        cmocka_unit_test(a_span_is_named_by_replica_and_gravest_symptom_from_a_bounded_set),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
