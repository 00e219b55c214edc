#include "exporter/store/unsent.h"
#include "tests/unit/store/store_harness.h"

enum { LONG_AGO = 1000, NOW = 0, WRITER = 200 };

static void put(uint8_t run, int64_t slice, const char *namespace, const char *pod, bool last,
                time_t written_at)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);
    AUTO_ARENA arena = {0};
    struct span span = {.name = "window", .start_ns = NUMBER_BASE + 1};

    attrs_set_string(&arena, &span.resource, "k8s.namespace.name", namespace);
    attrs_set_string(&arena, &span.resource, "k8s.pod.uid", pod);
    attrs_set_string(&arena, &span.attrs, "ml.run.name", "runprobe.span.last");
    attrs_set_bool(&arena, &span.attrs, "runprobe.span.last", last);
    assert_int_equal(store_append(store, RUN(run), slice, &span, &error), 0);
    if (written_at)
        set_written_at(run, slice, written_at);
}

static void leave_unsent(struct store_name table, uint8_t run, int64_t slice)
{
    struct unsent unsent;

    unsent_open(&unsent, "store", table);
    struct unsent_file *file = unsent_file_of(&unsent, &(struct unsent_key){*RUN(run), slice, 7});
    file->spans = 1;
    unsent_save(&unsent, file);
    unsent_done(&unsent);
}

/* Lowers the cap by a byte at a time, as it were, and checks which file goes next. */
static void assert_order(const int64_t (*files)[2], size_t count)
{
    for (size_t gone = 0; gone < count; gone++) {
        AUTO(store_free) struct store *probe = open_store(UINT64_MAX);
        char path[128];

        snprintf(path, sizeof(path), "store/%s", store_name_of(RUN(WRITER), -1).text);
        assert_int_equal(append(probe, WRITER, RUN_TRACE, 1), 0);
        store_recount(probe);
        uint64_t cap = health(probe, "size", 0);
        unlink(path);
        store_recount(probe);
        AUTO(store_free) struct store *store = open_store(cap);
        assert_int_equal(append(store, WRITER, RUN_TRACE, 1), 0);
        unlink(path);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(read_back(files[i][0], files[i][1]).result, i <= gone ? -ENOENT : 0);
    }
}

TEST(finished_and_delivered_runs_go_first_and_a_live_runs_trace_last)
{
    const int64_t order[][2] = {{4, -1}, {3, -1}, {1, 7}, {2, 7}, {2, -1}, {1, 8}};

    put(1, RUN_TRACE, "a", "long", false, LONG_AGO);
    put(1, 7, "a", "long", false, LONG_AGO + 1);
    put(1, 8, "a", "long", false, NOW);
    put(2, RUN_TRACE, "a", "undelivered", true, LONG_AGO + 2);
    put(2, 7, "a", "undelivered", true, LONG_AGO + 3);
    put(3, RUN_TRACE, "a", "just ended", true, NOW);
    put(4, RUN_TRACE, "a", "never ended", false, LONG_AGO + 4);
    leave_unsent(UNSENT_OF_AGENT, 1, 8);
    leave_unsent(unsent_table_of_run(RUN(2)), 2, 7);
    assert_order(order, ARRAY_SIZE(order));
    assert_int_equal(read_back(1, RUN_TRACE).count, 1);
    assert_int_equal(access("store/.unsent-run-02000000000000000000000000000000.v1", F_OK), -1);
}

TEST(a_run_is_live_until_its_last_pod_has_ended)
{
    const int64_t order[][2] = {{2, -1}};

    put(1, RUN_TRACE, "a", "worker-0", false, NOW);
    put(1, RUN_TRACE, "a", "worker-1", true, time(NULL) - 60);
    put(2, RUN_TRACE, "a", "worker-0", false, NOW);
    put(2, RUN_TRACE, "a", "worker-0", true, NOW);
    assert_order(order, ARRAY_SIZE(order));
    assert_int_equal(read_back(1, RUN_TRACE).count, 2);
}

TEST(the_namespace_that_holds_most_gives_way)
{
    const int64_t order[][2] = {{3, -1}, {4, -1}, {5, -1}, {1, -1}};

    for (uint8_t run = 1; run <= 7; run++)
        put(run, RUN_TRACE, run <= 2 ? "quiet" : "noisy", "pod", true, LONG_AGO + run);
    assert_order(order, ARRAY_SIZE(order));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(finished_and_delivered_runs_go_first_and_a_live_runs_trace_last),
        scratch_test(a_run_is_live_until_its_last_pod_has_ended),
        scratch_test(the_namespace_that_holds_most_gives_way),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
