#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "exporter/store/dir.h"
#include "tests/unit/store/store_harness.h"

enum { USER = 12345 };

TEST(traces_are_listed_and_read_apart)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);
    AUTO(span_source_free) struct span_source *source = open_source();
    struct run_hits runs;
    AUTO_ARENA arena = {0};
    struct store_file *traces = NULL;
    const int64_t files[][3] = {{1, -1, 10}, {1, 10, 50}, {1, 9, 20}, {2, -1, 30}, {3, 0, 40}};
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        assert_int_equal(append(store, files[i][0], files[i][1], i + 1), 0);
        set_written_at(files[i][0], files[i][1], files[i][2]);
    }
    append_text("store/slice-01000000000000000000000000000000-07.jsonl", "not our name\n");
    assert_int_equal(source->find_runs(source, &(struct run_filter){0}, 10, &arena, &runs, &error),
                     0);
    assert_true(runs.count == 2 && runs.items[0].run.bytes[0] + runs.items[1].run.bytes[0] == 3);
    assert_int_equal(source_store_list(source, RUN(1), &arena, &traces, &count, &error), 0);
    assert_true(count == 3 && traces[1].slice == 9 && traces[2].slice == 10);
    assert_true(read_back(1, 9).count == 1 && read_back(1, 9).first == 3);
    assert_int_equal(read_back(3, RUN_TRACE).result, -ENOENT);
}

TEST(a_missing_store_is_empty_and_stays_missing)
{
    AUTO(span_source_free) struct span_source *source = open_source();
    AUTO_ARENA arena = {0};
    struct run_hits runs = {.count = 1};

    assert_int_equal(source->find_runs(source, &(struct run_filter){0}, 10, &arena, &runs, &error),
                     0);
    assert_int_equal(runs.count, 0);
    assert_int_equal(read_back(1, RUN_TRACE).result, -ENOENT);
    assert_int_equal(access("store", F_OK), -1);
}

TEST(damaged_lines_cost_only_themselves)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);

    assert_int_equal(append(store, 1, RUN_TRACE, 1), 0);
    append_text(RUN_1_PATH, "{\"resourceSpans\":[{\"reso");
    assert_int_equal(read_back(1, RUN_TRACE).bad_lines, 1);
    assert_int_equal(append(store, 1, RUN_TRACE, 2), 0);
    assert_int_equal(truncate(RUN_1_PATH, 3 * STORE_MAX_LINE_BYTES),
                     0); /* zeros, as after a crash */
    assert_int_equal(append(store, 1, RUN_TRACE, 3), 0);

    struct contents contents = read_back(1, RUN_TRACE);
    assert_true(contents.result == 0 && contents.count == 3 && contents.bad_lines == 2);
}

TEST(a_failed_write_leaves_no_part_of_a_line)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);
    struct rlimit before;

    assert_int_equal(append(store, 1, RUN_TRACE, 1), 0);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){status_of(RUN_1_PATH).st_size + 9, before.rlim_max});
    int result = append(store, 1, RUN_TRACE, 2);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(result, -EFBIG);
    assert_int_equal(append(store, 1, RUN_TRACE, 3), 0);

    struct contents contents = read_back(1, RUN_TRACE);
    assert_true(contents.count == 2 && contents.bad_lines == 0);
    assert_int_equal(health(store, "failed_writes", 0), 1);
    assert_int_equal(health(store, "size", 0), status_of(RUN_1_PATH).st_size);
}

TEST(a_removed_store_is_made_again)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);

    assert_true(unlink("store/.usage") == 0 && rmdir("store") == 0);
    assert_int_equal(append(store, 1, RUN_TRACE, 1), 0);
    assert_int_equal(read_back(1, RUN_TRACE).count, 1);
}

TEST(a_stuck_lock_fails_the_write_and_then_recovers)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);
    AUTO(close) int fd = open("store/.usage", O_RDONLY);

    assert_int_equal(flock(fd, LOCK_EX), 0);
    assert_int_equal(append(store, 1, RUN_TRACE, 1), -EBUSY);
    assert_contains(error.text, "another process holds its lock");
    assert_int_equal(flock(fd, LOCK_UN), 0);
    assert_int_equal(append(store, 1, RUN_TRACE, 1), 0);
}

TEST(links_and_pipes_are_never_written_through)
{
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);
    const char *const names[] = {RUN_1_PATH, "store/.usage"};

    append_text("other", "");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        for (int kind = 0; kind < 3; kind++) {
            unlink(names[i]);
            assert_int_equal(kind == 0   ? symlink("../other", names[i])
                             : kind == 1 ? link("other", names[i])
                                         : mkfifo(names[i], 0644),
                             0);
            assert_int_equal(append(store, 1, RUN_TRACE, 1), -ELOOP);
            assert_contains(error.text, names[i]);
            assert_int_equal(read_back(1, RUN_TRACE).count, 0);
        }
    }
    assert_int_equal(status_of("other").st_size, 0);
}

TEST(a_users_link_leads_only_to_the_users_own_directory)
{
    AUTO(store_free) struct store *store = NULL;

    assert_true(mkdir("target", 0755) == 0 && symlink("target", "link") == 0);
    assert_int_equal(lchown("link", USER, USER), 0);
    assert_int_equal(store_open("link/store", UINT64_MAX, &store, &error), -ELOOP);
    assert_int_equal(access("target/store", F_OK), -1);
    assert_int_equal(chown("target", USER, USER), 0);
    assert_int_equal(store_open("link/store", UINT64_MAX, &store, &error), 0);
}

static mode_t mode_of(const char *path)
{
    return status_of(path).st_mode & 07777;
}

TEST(another_user_can_neither_read_nor_write)
{
    umask(0);
    AUTO(store_free) struct store *store = open_store(UINT64_MAX);

    assert_true(append(store, 1, RUN_TRACE, 1) == 0 && chmod(".", 0755) == 0);
    assert_true(mode_of("store") == 0700 && mode_of(RUN_1_PATH) == 0600);
    assert_int_equal(seteuid(USER), 0);
    struct contents contents = read_back(1, RUN_TRACE);
    int result = store_open("store", UINT64_MAX, &store, &error);
    assert_int_equal(seteuid(0), 0);
    assert_true(contents.result == -EPERM && result == -EACCES);
    assert_contains(error.text, "store: Permission denied; run as its owner, or choose another");
}

TEST(an_open_store_is_closed_but_a_directory_with_other_uses_is_not)
{
    const struct {
        mode_t before, after;
        const char *other_file;
    } cases[] = {
        {0755, 0700, "store/lost+found"}, {01777, 01777, NULL}, {0755, 0755, "store/a.py"}};

    assert_int_equal(mkdir("store", 0700), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        append_text(RUN_1_PATH, "\n");
        unlink("store/.usage");
        append_text("store/.usage", "                   1                    1\n");
        append_text(cases[i].other_file ?: RUN_1_PATH, "\n");
        assert_true(chmod("store", cases[i].before) == 0 && chmod(RUN_1_PATH, 0644) == 0);
        store_free(open_store(0));
        assert_int_equal(mode_of("store"), cases[i].after);
        assert_int_equal(mode_of(RUN_1_PATH), 0600);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(traces_are_listed_and_read_apart),
        scratch_test(a_missing_store_is_empty_and_stays_missing),
        scratch_test(damaged_lines_cost_only_themselves),
        scratch_test(a_failed_write_leaves_no_part_of_a_line),
        scratch_test(a_removed_store_is_made_again),
        scratch_test(a_stuck_lock_fails_the_write_and_then_recovers),
        scratch_test(links_and_pipes_are_never_written_through),
        scratch_test(a_users_link_leads_only_to_the_users_own_directory),
        scratch_test(another_user_can_neither_read_nor_write),
        scratch_test(an_open_store_is_closed_but_a_directory_with_other_uses_is_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
