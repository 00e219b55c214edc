#include <glob.h>
#include <sys/wait.h>

#include "exporter/store/evict.h"
#include "tests/unit/store/store_harness.h"

enum { SLICE_POINT, RUN_POINT };

static uint64_t line_size(void)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);

    assert_int_equal(append(store, 1, RUN_TRACE, 1), 0);
    uint64_t size = status_of(RUN_1_PATH).st_size;
    unlink(RUN_1_PATH);
    return size;
}

static uint64_t size_on_disk(void)
{
    glob_t found = {0};
    uint64_t size = 0;

    glob("store/[rs]*.jsonl", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        size += status_of(found.gl_pathv[i]).st_size;
    globfree(&found);
    return size;
}

static void fill(struct store *store, uint8_t run, int64_t slice, int lines, time_t written_at)
{
    for (int i = 1; i <= lines; i++)
        assert_int_equal(append(store, run, slice, i), 0);
    set_written_at(run, slice, written_at);
}

TEST(old_slices_go_first_then_old_runs_and_never_other_files)
{
    uint64_t line = line_size();
    AUTO(store_free) struct store *store = open_store(100 * line + 1);

    append_text("store/notes.jsonl", "mine\n");
    fill(store, 2, RUN_TRACE, 20, 200);
    fill(store, 1, RUN_TRACE, 20, 100);
    fill(store, 1, 8, 20, 400);
    fill(store, 2, 7, 20, 300);
    fill(store, 3, RUN_TRACE, 21, 500);
    assert_true(read_back(2, 7).result == -ENOENT && read_back(1, 8).count == 20);
    fill(store, 4, RUN_TRACE, 20, 600);
    assert_true(read_back(1, 8).result == -ENOENT && read_back(1, RUN_TRACE).count == 20);
    fill(store, 5, RUN_TRACE, 20, 700);
    assert_int_equal(read_back(1, RUN_TRACE).result, -ENOENT);
    assert_int_equal(read_back(2, RUN_TRACE).count, 20);
    assert_int_equal(health(store, "evicted", SLICE_POINT), 40 * line);
    assert_int_equal(health(store, "evicted", RUN_POINT), 20 * line);
    assert_int_equal(status_of("store/notes.jsonl").st_size, 5);
}

TEST(an_endless_run_keeps_its_newest_spans_and_spares_other_live_runs)
{
    uint64_t line = line_size(), cap = 50 * line;
    AUTO(store_free) struct store *store = open_store(cap);

    fill(store, 2, RUN_TRACE, 5, time(NULL));
    for (int i = 1; i <= 500; i++) {
        assert_int_equal(append(store, 1, RUN_TRACE, i), 0);
        assert_true(size_on_disk() <= cap);
    }
    struct contents kept = read_back(1, RUN_TRACE);
    assert_true(kept.last == 500 && kept.count == 501 - kept.first && kept.bad_lines == 0);
    assert_true(kept.count >= 20);
    assert_int_equal(read_back(2, RUN_TRACE).count, 5);
    assert_int_equal(health(store, "evicted", RUN_POINT), (500 - kept.count) * line);
    assert_int_equal(status_of(RUN_1_PATH).st_mode, S_IFREG | 0600);
}

TEST(the_cap_is_the_stores_until_a_writer_is_given_one)
{
    const uint64_t given[] = {0, 5 << 20, 0, UINT64_C(10) << 30, 0};
    const uint64_t expected[] = {1 << 30, 5 << 20, 5 << 20, given[3], given[3]};

    for (size_t i = 0; i < ARRAY_SIZE(given); i++) {
        AUTO(store_free) struct store *store = open_store(given[i]);
        assert_int_equal(append(store, 1, RUN_TRACE, 1), 0);
        assert_int_equal(health(store, "limit", 0), expected[i]);
    }
}

TEST(a_large_store_whose_cap_was_never_recorded_is_not_cut)
{
    assert_int_equal(mkdir("store", 0700), 0);
    append_text(RUN_1_PATH, "\n");
    assert_int_equal(truncate(RUN_1_PATH, INT64_C(19) << 29), 0);
    AUTO(store_free) struct store *store = open_store(0);
    assert_int_equal(append(store, 2, RUN_TRACE, 1), 0);
    assert_int_equal(status_of(RUN_1_PATH).st_size, INT64_C(19) << 29);
    assert_int_equal(health(store, "limit", 0), UINT64_C(10) << 30);
}

TEST(a_span_larger_than_the_store_evicts_nothing)
{
    AUTO(store_free) struct store *store = open_store(1000);
    char name[1000] = "";
    struct span span = {.name = memset(name, 'x', sizeof(name) - 1)};

    fill(store, 1, RUN_TRACE, 1, 100);
    assert_int_equal(store_append(store, RUN(2), 0, &span, &error), -EMSGSIZE);
    assert_int_equal(read_back(1, RUN_TRACE).count, 1);
}

TEST(files_removed_by_hand_make_room)
{
    AUTO(store_free) struct store *store = open_store(20 * line_size() + 1);

    fill(store, 2, 0, 10, 100);
    fill(store, 1, RUN_TRACE, 10, 200);
    unlink(RUN_1_PATH);
    fill(store, 3, RUN_TRACE, 10, 300);
    assert_int_equal(read_back(2, 0).count, 10);
}

TEST(the_number_of_files_is_capped_too)
{
    char path[128];

    assert_int_equal(mkdir("store", 0755), 0);
    for (int64_t slice = 0; slice < STORE_MAX_FILES; slice++) {
        snprintf(path, sizeof(path), "store/%s", store_name_of(RUN(1), slice).text);
        assert_int_equal(mknod(path, S_IFREG | 0644, 0), 0);
    }
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);
    assert_int_equal(append(store, 2, RUN_TRACE, 1), 0);
    assert_int_equal(read_back(1, 0).result, -ENOENT);
    assert_int_equal(read_back(1, STORE_MAX_FILES - 1).result, 0);
}

static void append_from_processes(uint64_t cap, int process_count, int lines)
{
    for (int i = 0; i < process_count; i++) {
        if (fork() > 0)
            continue;
        struct store *store = NULL;
        int result = store_open("store", cap, &store, &error);
        for (int j = 1; j <= lines && result == 0; j++)
            result = append(store, 1, RUN_TRACE, j);
        _exit(-result);
    }
    for (int status; wait(&status) > 0;)
        assert_int_equal(status, 0);
}

TEST(processes_share_a_trace_and_a_cap)
{
    uint64_t cap = 300 * line_size();

    append_from_processes(UINT64_MAX, 4, 250);
    assert_int_equal(read_back(1, RUN_TRACE).count, 1000);
    append_from_processes(cap, 4, 250);
    assert_in_range(size_on_disk(), cap / 4, cap);
    assert_int_equal(read_back(1, RUN_TRACE).bad_lines, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(old_slices_go_first_then_old_runs_and_never_other_files),
        scratch_test(an_endless_run_keeps_its_newest_spans_and_spares_other_live_runs),
        scratch_test(the_cap_is_the_stores_until_a_writer_is_given_one),
        scratch_test(a_large_store_whose_cap_was_never_recorded_is_not_cut),
        scratch_test(a_span_larger_than_the_store_evicts_nothing),
        scratch_test(files_removed_by_hand_make_room),
        scratch_test(the_number_of_files_is_capped_too),
        scratch_test(processes_share_a_trace_and_a_cap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
