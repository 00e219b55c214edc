#include "tests/unit/base/harness.h"

#include "exporter/report/run_list.h"
#include "tests/bench/long_run.h"

#define SIM(...) AUTO(sim_free) struct sim *sim = sim_open(&(struct sim){"store", __VA_ARGS__})
#define QUIET_PODS(count, window) SIM(count, count, window, .quiet = true)

static int read_run(const struct sim *sim, struct run_query query, struct summary *summary,
                    struct error *error)
{
    query.run = sim->run;
    return run_read(sim->source, &query, summary, error);
}

static void assert_exact(const struct sim *sim)
{
    AUTO_SUMMARY summary = {0};
    struct error error;

    assert_int_equal(read_run(sim, (struct run_query){0}, &summary, &error), 0);
    assert_int_equal(summary.replica_count, sim->pods);
    for (int total = 0; total < TOTAL_COUNT; total++)
        assert_int_equal(summary.sum.totals[total], sim->totals[total]);
}

struct walk {
    uint64_t reached_ns, events, ends[16];
    size_t digests;
    bool last;
    char end_reason[LABEL_SIZE];
};

static int walk_span(void *context, const struct span *span)
{
    struct walk *walk = context;

    assert_true(span->start_ns >= walk->reached_ns);
    walk->reached_ns = span->end_ns;
    walk->events += span->event_count + span->dropped_events;
    walk->last = attrs_bool(&span->attrs, "runprobe.span.last");
    TEXT_COPY(walk->end_reason, attrs_string(&span->attrs, "runprobe.pod.end_reason"));
    if (span_is_digest(span))
        walk->ends[walk->digests++] = span->end_ns - SIM_START;
    return 0;
}

/* Also checks that the first pod's spans in the run trace do not overlap. */
static struct walk walk_run_trace(struct sim *sim)
{
    struct walk walk = {0};
    size_t damaged = 0;

    sim->source->only_pods = (const char *const[]){sim->nodes[0].pod.uid, NULL};
    assert_int_equal(sim->source->read_trace(sim->source, &sim->run, RUN_TRACE, walk_span, &walk,
                                             &damaged, NULL),
                     0);
    sim->source->only_pods = NULL;
    assert_int_equal(damaged, 0);
    return walk;
}

/* A digest is as large for hour-long windows as for any, and each pod has a share of its own. */
TEST(a_troubled_week_fits_the_run_trace_and_adds_up)
{
    SIM(2, 64, .window_ns = HOUR);

    sim_troubled_run(sim, 7 * DAY);
    assert_in_range(sim->run_trace.bytes * 32, MOST_BYTES / 2, MOST_BYTES);
    assert_in_range(sim->run_trace.spans * 32, 64 * 6, MOST_SPANS);
    assert_true(walk_run_trace(sim).last);
    assert_exact(sim);
}

TEST(a_wide_run_fits_its_head_and_its_slices)
{
    SIM(8, 64, .window_ns = MINUTE);

    sim_run_until(sim, 19 * MINUTE);
    assert_int_equal(sim->digests, 0);
    assert_in_range(sim->run_trace.bytes * 8, 1, MOST_BYTES / 5);
    sim_step(sim, true);
    assert_int_equal(sim_largest_slice(sim).spans * 8, 640);
    assert_in_range(sim_largest_slice(sim).bytes * 8, MOST_BYTES / 2, MOST_BYTES);
    assert_exact(sim);
}

TEST(a_head_holds_300_short_windows_and_is_not_flooded)
{
    QUIET_PODS(1, 100 * NS_PER_MS);

    sim_run_until(sim, 34 * NS_PER_S);
    assert_int_equal(sim->run_trace.spans, 320);
    assert_int_equal(sim->slices[0].spans, 20);
}

TEST(digests_keep_their_schedule_across_restarts)
{
    const uint64_t ends[] = {20 * MINUTE, 2 * HOUR, 8 * HOUR, DAY, DAY + 70 * MINUTE};
    QUIET_PODS(1, 10 * MINUTE);

    for (uint64_t age_ns = HOUR; age_ns < DAY; age_ns += 11 * HOUR) {
        sim_run_until(sim, age_ns);
        sim_stop_agent(sim, 0);
        sim_start_agent(sim, 0);
    }
    sim_run_until(sim, DAY + HOUR);
    sim_step(sim, true);
    struct walk walk = walk_run_trace(sim);
    assert_int_equal(walk.digests, ARRAY_SIZE(ends));
    assert_memory_equal(walk.ends, ends, sizeof(ends));
    assert_int_equal(walk.events, sim->events);
    assert_exact(sim);
}

static void expire_slices_before(const struct sim *sim, uint64_t age_ns)
{
    char path[128];

    for (int64_t slice = slice_at(SIM_START); slice < slice_at(SIM_START + age_ns); slice++) {
        snprintf(path, sizeof(path), "store/%s", store_name_of(&sim->run, slice).text);
        unlink(path);
    }
}

TEST(a_pod_that_ended_while_the_agent_was_down_gets_its_last_digest)
{
    QUIET_PODS(1, 10 * MINUTE);

    sim_run_until(sim, HOUR);
    sim_stop_agent(sim, 0);
    sim->nodes[0].pod.ended = true;
    TEXT_COPY(sim->nodes[0].pod.end_reason, "Evicted");
    sim_run_until(sim, 5 * HOUR);
    sim_start_agent(sim, 0);
    sim_run_until(sim, 6 * HOUR);
    struct walk walk = walk_run_trace(sim);
    assert_true(walk.last);
    assert_string_equal(walk.end_reason, "Evicted");
    expire_slices_before(sim, DAY);
    assert_exact(sim);
}

TEST(a_live_run_is_whole_after_a_long_silence)
{
    QUIET_PODS(1, 10 * MINUTE);

    sim_run_until(sim, 9 * HOUR);
    sim_stop_agent(sim, 0);
    sim_run_until(sim, 14 * HOUR);
    sim_start_agent(sim, 0);
    sim_run_until(sim, 16 * HOUR);
    assert_exact(sim);
}

TEST(a_lost_digest_is_made_up_from_its_slices)
{
    QUIET_PODS(2, 10 * MINUTE);

    sim_run_until(sim, HOUR);
    sim->losing_digests = true;
    sim_run_until(sim, 150 * MINUTE);
    sim->losing_digests = false;
    sim_step(sim, true);
    assert_exact(sim);
}

TEST(a_rebuilt_digest_does_not_claim_a_window_that_the_store_lost)
{
    const uint64_t ends[] = {20 * MINUTE, 40 * MINUTE, 80 * MINUTE};
    QUIET_PODS(1, 10 * MINUTE);

    for (int i = 0; i < 7; i++) {
        sim->losing_windows = i == 4;
        sim_step(sim, false);
    }
    sim_stop_agent(sim, 0);
    sim_start_agent(sim, 0);
    sim_step(sim, true);
    struct walk walk = walk_run_trace(sim);
    assert_memory_equal(walk.ends, ends, sizeof(ends));
}

TEST(spans_that_arrive_twice_count_once)
{
    QUIET_PODS(2, 10 * MINUTE);

    sim_run_until(sim, 3 * HOUR);
    span_source_free(sim->source);
    assert_int_equal(source_store_new((const char *const[]){"store", "store", NULL}, &sim->source),
                     0);
    assert_exact(sim);
}

static uint64_t cpu_between(const struct sim *sim, uint64_t from_ns, uint64_t to_ns)
{
    const struct run_query query = {.from_ns = SIM_START + from_ns, .to_ns = SIM_START + to_ns};
    AUTO_SUMMARY summary = {0};
    struct error error;

    assert_int_equal(read_run(sim, query, &summary, &error), 0);
    return summary.sum.totals[TOTAL_CPU_TIME];
}

TEST(a_range_uses_windows_until_they_expire_and_then_their_digest)
{
    uint64_t before[19];
    QUIET_PODS(2, 10 * MINUTE);

    for (size_t i = 0; i < ARRAY_SIZE(before); i++) {
        before[i] = sim->totals[TOTAL_CPU_TIME];
        sim_step(sim, false);
    }
    assert_int_equal(cpu_between(sim, 0, 30 * MINUTE), before[3]);
    assert_int_equal(cpu_between(sim, 65 * MINUTE, 150 * MINUTE), before[15] - before[6]);
    expire_slices_before(sim, HOUR);
    assert_int_equal(cpu_between(sim, 70 * MINUTE, 90 * MINUTE), before[9] - before[7]);
    assert_int_equal(cpu_between(sim, 50 * MINUTE, 130 * MINUTE), before[13] - before[2]);
}

static size_t traces_read;

static void count_traces(size_t read, size_t expected)
{
    assert_true(read <= expected);
    traces_read = read;
}

TEST(the_search_for_a_vanished_pod_stops)
{
    AUTO_SUMMARY summary = {0};
    struct error error;
    QUIET_PODS(2, 10 * MINUTE);

    sim_run_until(sim, 150 * MINUTE);
    sim_stop_agent(sim, 1);
    sim_run_until(sim, 7 * HOUR);
    sim_step(sim, true);
    assert_int_equal(
        read_run(sim, (struct run_query){.on_progress = count_traces}, &summary, &error), 0);
    assert_int_equal(traces_read, 1 + 3 + 12);
    assert_false(summary.outline.ended);
    assert_exact(sim);
}

TEST(one_id_in_two_namespaces_is_not_merged)
{
    AUTO_SUMMARY mixed = {0};
    AUTO_SUMMARY chosen = {0};
    AUTO_SUMMARY elsewhere = {0};
    AUTO_ARENA arena = {0};
    const struct run_query query = {.namespaces = (const char *const[]){"other", NULL}};
    struct run_outline *runs;
    size_t count;
    struct error error;
    QUIET_PODS(3, 10 * MINUTE);

    TEXT_COPY(sim->nodes[2].pod.namespace, "other");
    sim_run_until(sim, HOUR);
    assert_int_equal(read_run(sim, (struct run_query){0}, &mixed, &error), -ENOTUNIQ);
    assert_contains(error.text, "research of cluster training, namespace other of");
    assert_contains(error.text, "--namespace and --cluster-name");
    assert_int_equal(read_run(sim, query, &chosen, &error), 0);
    assert_int_equal(chosen.replica_count, 1);
    assert_int_equal(read_run(sim, (struct run_query){.cluster = "x"}, &elsewhere, &error),
                     -ENOENT);
    assert_int_equal(
        runs_list(sim->source, &(struct run_query){0}, 10, &arena, &runs, &count, &error), 0);
    assert_int_equal(count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_troubled_week_fits_the_run_trace_and_adds_up),
        scratch_test(a_wide_run_fits_its_head_and_its_slices),
        scratch_test(a_head_holds_300_short_windows_and_is_not_flooded),
        scratch_test(digests_keep_their_schedule_across_restarts),
        scratch_test(a_pod_that_ended_while_the_agent_was_down_gets_its_last_digest),
        scratch_test(a_live_run_is_whole_after_a_long_silence),
        scratch_test(a_lost_digest_is_made_up_from_its_slices),
        scratch_test(a_rebuilt_digest_does_not_claim_a_window_that_the_store_lost),
        scratch_test(spans_that_arrive_twice_count_once),
        scratch_test(a_range_uses_windows_until_they_expire_and_then_their_digest),
        scratch_test(the_search_for_a_vanished_pod_stops),
        scratch_test(one_id_in_two_namespaces_is_not_merged),

    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
