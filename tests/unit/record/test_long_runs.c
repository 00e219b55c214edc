#include "tests/unit/base/harness.h"

#include "exporter/report/run_list.h"
#include "exporter/report/run_skim.h"
#include "tests/bench/long_run.h"

#define SIM(...) AUTO(sim_free) struct sim *sim = sim_open(&(struct sim){"store", __VA_ARGS__})
#define QUIET_PODS(count, window) SIM(count, count, window, .quiet = true)

#define SLURM_NODES(count, window) SIM(count, 0, window, .quiet = true, .slurm = true, "backend")

static int read_run(struct sim *sim, struct run_query query, struct summary *summary,
                    struct error *error)
{
    query.run = sim->run;
    return run_read(sim->backend_dir ? &sim->backend.source : sim->source, &query, summary, error);
}

static void assert_exact(struct sim *sim)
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
    SIM(2, 16, .window_ns = HOUR);

    sim_troubled_run(sim, 7 * DAY);
    assert_in_range(sim_run_trace(sim).bytes * 8, MOST_BYTES / 2, MOST_BYTES);
    assert_in_range(sim_run_trace(sim).spans * 8, 16 * 6, MOST_SPANS);
    assert_true(walk_run_trace(sim).last);
    assert_exact(sim);
}

TEST(the_widest_run_that_shares_fits_its_head_and_its_slices)
{
    SIM(2, 16, .window_ns = MINUTE);

    sim_run_until(sim, 19 * MINUTE);
    assert_int_equal(sim->digests, 0);
    assert_in_range(sim_run_trace(sim).bytes * 8, 1, MOST_BYTES / 5);
    sim_step(sim, true);
    assert_int_equal(sim_largest(sim, true).spans * 8, 160);
    assert_in_range(sim_largest(sim, true).bytes * 8, MOST_BYTES / 2, MOST_BYTES);
    assert_exact(sim);
}

static void assert_a_week_of_1024_fits(struct sim *sim)
{
    sim_run_until(sim, 7 * DAY);
    sim_step(sim, true);
    assert_int_equal(sim_run_trace(sim).spans, 5);
    assert_in_range(sim_run_trace(sim).bytes * 1024, 1, MOST_BYTES);
    assert_in_range(sim_largest(sim, false).bytes, 1, MOST_BYTES);
    assert_exact(sim);
}

TEST(a_week_of_1024_replicas_fits)
{
    SIM(1, 1024, 2 * HOUR, .backend_dir = "backend");

    assert_a_week_of_1024_fits(sim);
}

TEST(a_week_of_1024_nodes_that_know_no_width_fits)
{
    SIM(1, 0, 2 * HOUR, .slurm = true, .backend_dir = "backend");

    assert_a_week_of_1024_fits(sim);
}

TEST(a_pod_with_its_own_traces_keeps_its_detail_and_fits_its_slices)
{
    SIM(1, 0, MINUTE, .slurm = true);

    sim_run_until(sim, 20 * MINUTE);
    assert_in_range(sim_largest(sim, true).bytes, 10 * 30000, MOST_BYTES);
    assert_exact(sim);
}

TEST(own_traces_add_up_through_a_restart_and_a_lost_node)
{
    AUTO_SKIMMED skimmed = {0};
    struct error error;
    SLURM_NODES(4, 10 * MINUTE);

    sim_troubled_run(sim, 7 * HOUR);
    assert_exact(sim);
    sim->backend.requests = 0;
    assert_int_equal(run_skim(&sim->backend.source, &(struct run_query){.run = sim->run},
                              SKIM_START, &skimmed, &error),
                     0);
    assert_int_equal(sim->backend.requests, 3);
    assert_int_equal(skimmed.outline.replica_count, 4);
    assert_int_equal(skimmed.outline.end_ns, SIM_START + 7 * HOUR);
    assert_false(skimmed.outline.ended);
    assert_string_equal(attrs_string(&skimmed.outline.run, "ml.run.name"), "4242");
    sim->backend_dir = NULL;
    assert_exact(sim);
}

static void lose_trace(const struct sim *sim, int pod, int64_t slice)
{
    struct trace_id own, id;
    char path[128];

    pod_trace_id(&sim->run, sim->nodes[pod].pod.uid, &own);
    slice_trace_id(&own, slice, &id);
    snprintf(path, sizeof(path), "backend/%s", store_name_of(&id, RUN_TRACE).text);
    assert_int_equal(unlink(path), 0);
}

TEST(a_pod_whose_trace_is_lost_is_counted_as_absent)
{
    AUTO_SUMMARY summary = {0};
    AUTO_SUMMARY empty = {0};
    struct error error;
    SLURM_NODES(2, MINUTE);

    sim_step(sim, true);
    lose_trace(sim, 1, RUN_TRACE);
    assert_int_equal(read_run(sim, (struct run_query){0}, &summary, &error), 0);
    assert_int_equal(summary.replica_count, 1);
    assert_int_equal(summary.absent_pods, 1);
    lose_trace(sim, 0, RUN_TRACE);
    assert_int_equal(read_run(sim, (struct run_query){0}, &empty, &error), -ENODATA);
    assert_contains(error.text, "lacks their traces");
}

/* No digest tells of the pod's return: those are lost too. */
TEST(a_pod_is_found_again_after_a_backend_lost_hours_or_days_of_it)
{
    uint64_t kept[TOTAL_COUNT];
    QUIET_PODS(1, HOUR);

    sim_run_until(sim, HOUR);
    sim->losing_digests = true;
    for (uint64_t outage_ns = 3 * HOUR; outage_ns < 3 * DAY; outage_ns *= 16) {
        memcpy(kept, sim->totals, sizeof(kept));
        sim->losing_windows = true;
        sim_run_until(sim, sim->now_ns - SIM_START + outage_ns);
        sim->losing_windows = false;
        memcpy(sim->totals, kept, sizeof(kept));
        sim->window_ns = 10 * MINUTE;
        sim_run_until(sim, sim->now_ns - SIM_START + outage_ns / 3);
        sim->window_ns = HOUR;
        assert_exact(sim);
    }
}

TEST(a_head_holds_300_short_windows_and_is_not_flooded)
{
    SIM(1, 1, 100 * NS_PER_MS, .quiet = true, .without_wall = true);

    sim_run_until(sim, 34 * NS_PER_S);
    assert_int_equal(sim_run_trace(sim).spans, 320);
    assert_int_equal(sim_largest(sim, true).spans, 20);
}

TEST(a_head_of_full_windows_leaves_room_for_digests)
{
    SIM(1, 1, .window_ns = NS_PER_S);

    sim_run_until(sim, MINUTE);
    assert_in_range(sim_run_trace(sim).bytes, MOST_BYTES / 2, MOST_BYTES - 8 * 96000);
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

static uint64_t cpu_between(struct sim *sim, uint64_t from_ns, uint64_t to_ns)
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

TEST(a_range_of_own_traces_does_the_same)
{
    uint64_t before[19];
    SLURM_NODES(2, 10 * MINUTE);

    for (size_t i = 0; i < ARRAY_SIZE(before); i++) {
        before[i] = sim->totals[TOTAL_CPU_TIME];
        sim_step(sim, false);
    }
    assert_int_equal(cpu_between(sim, 65 * MINUTE, 150 * MINUTE), before[15] - before[6]);
    for (int i = 0; i < 2 * 5; i++)
        lose_trace(sim, i % 2, slice_at(SIM_START) + 1 + i / 2);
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
    assert_in_range(traces_read, 1 + 3 + 1, 1 + 3 + 144 + 12);
    assert_false(summary.outline.ended);
    assert_exact(sim);
}

TEST(one_id_in_two_namespaces_is_not_merged)
{
    AUTO_SUMMARY mixed = {0};
    AUTO_SUMMARY chosen = {0};
    AUTO_SUMMARY elsewhere = {0};
    const struct run_query query = {.namespaces = (const char *const[]){"other", NULL}};
    json_auto_t *list = NULL;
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
    assert_int_equal(runs_list(sim->source, &(struct list_query){.limit = 10}, &list, &error), 0);
    assert_int_equal(json_array_size(json_object_get(list, "runs")), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_troubled_week_fits_the_run_trace_and_adds_up),
        scratch_test(the_widest_run_that_shares_fits_its_head_and_its_slices),
        scratch_test(a_week_of_1024_replicas_fits),
        scratch_test(a_week_of_1024_nodes_that_know_no_width_fits),
        scratch_test(a_pod_with_its_own_traces_keeps_its_detail_and_fits_its_slices),
        scratch_test(own_traces_add_up_through_a_restart_and_a_lost_node),
        scratch_test(a_pod_whose_trace_is_lost_is_counted_as_absent),
        scratch_test(a_pod_is_found_again_after_a_backend_lost_hours_or_days_of_it),
        scratch_test(a_range_of_own_traces_does_the_same),
        scratch_test(a_head_holds_300_short_windows_and_is_not_flooded),
        scratch_test(a_head_of_full_windows_leaves_room_for_digests),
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
