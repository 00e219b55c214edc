/* What becomes of chains when there are too many for a sum or a span. */
#include "tests/unit/base/harness.h"

#include "exporter/base/clock.h"
#include "exporter/model/sum.h"

#define AUTO_ROWS __attribute__((cleanup(wall_rows_done))) struct wall_rows
#define CALLERS                                                                                    \
    "train_step@train.py:50;train_epoch@train.py:57;main@train.py:62;<module>@train.py:63"

static PRINTF_LIKE(4, 5) void add(struct wall_rows *rows, uint64_t ms, const char *peer,
                                  const char *stack, ...)
{
    struct wall_row row = {
        {peer[0] ? WALL_NETWORK : WALL_COMPUTE, peer[0] ? CAUSE_REMOTE : CAUSE_NONE, .rank = 0},
        {ms * NS_PER_MS}};
    va_list arguments;

    va_start(arguments, stack);
    vsnprintf(row.key.stack, sizeof(row.key.stack), stack, arguments);
    va_end(arguments);
    snprintf(row.key.peer, sizeof(row.key.peer), "%s", peer);
    wall_rows_add(rows, &row);
}

static uint64_t ms_under(const struct wall_rows *rows, const char *frames)
{
    uint64_t ns = 0;

    for (size_t i = 0; i < rows->count; i++)
        ns += strstr(rows->items[i].key.stack, frames) ? rows->items[i].amounts[AMOUNT_TIME] : 0;
    return ns / NS_PER_MS;
}

static void add_forty_lines(struct wall_rows *rows)
{
    for (int i = 0; i < 40; i++)
        add(rows, 1000 + i, "", "~forward@torch/linear.py:134;layer@model.py:%d;" CALLERS, i + 1);
}

TEST(a_span_holds_forty_deep_stacks_whole)
{
    AUTO_ARENA arena = {0};
    AUTO_ROWS rows = {0};
    AUTO_ROWS read = {0};
    struct attrs attrs = {0};

    add_forty_lines(&rows);
    wall_rows_to_attrs(&arena, &rows, false, MAX_JSON_SIZE, &attrs);
    for (size_t i = 0; i < attrs.count; i++) {
        assert_in_range(strlen(attrs.items[i].string), 1, MAX_JSON_SIZE);
        assert_int_equal(quantity_find(attrs.items[i].key)->merge, MERGE_WALL);
    }
    wall_rows_add_attrs(&read, &attrs, false);
    wall_rows_sort(&rows);
    wall_rows_sort(&read);
    assert_int_equal(read.count, 40);
    assert_memory_equal(read.items, rows.items, 40 * sizeof(*rows.items));
}

TEST(a_span_with_less_room_keeps_the_time_under_its_callers)
{
    AUTO_ARENA arena = {0};
    AUTO_ROWS rows = {0};
    AUTO_ROWS read = {0};
    struct attrs attrs = {0};

    add_forty_lines(&rows);
    wall_rows_to_attrs(&arena, &rows, false, MAX_JSON_SIZE, &attrs);
    assert_true(attrs.count > 1);
    wall_rows_shrink_attrs(&arena, &attrs, false, MAX_JSON_SIZE);
    assert_int_equal(attrs.count, 1);
    wall_rows_add_attrs(&read, &attrs, false);
    assert_int_equal(ms_under(&read, CALLERS), ms_under(&rows, CALLERS));
}

TEST(the_least_room_goes_to_the_line_that_a_finding_cites)
{
    AUTO_ARENA arena = {0};
    AUTO_ROWS rows = {0};

    add(&rows, 9000, "10.0.0.7:9000", "~recv@socket.py:7;fetch@data.py:41;" CALLERS);
    const char *text = wall_rows_text(&arena, &rows, true, 110);
    assert_non_null(strstr(text, "\"fetch@data.py:41\""));
    assert_non_null(strstr(text, "10.0.0.7:9000"));
    assert_string_equal(wall_rows_text(&arena, &rows, true, 10), "");
}

TEST(the_rare_lines_of_a_long_run_gather_in_their_caller)
{
    AUTO_ROWS run = {0};

    for (int minute = 0; minute < 500; minute++) {
        AUTO_ROWS window = {0};
        add(&window, 50000, "", "hot@model.py:1;" CALLERS);
        for (int i = 0; i < 10; i++)
            add(&window, 1000, "", "cold@model.py:%d;metrics@log.py:9;" CALLERS, 10 * minute + i);
        wall_rows_merge(&run, &window);
    }
    assert_in_range(run.count, 2, WALL_MAX_ROWS);
    assert_int_equal(ms_under(&run, "hot@model.py:1;" CALLERS), 500 * 50000);
    assert_int_equal(ms_under(&run, "metrics@log.py:9;" CALLERS), 500 * 10000);
}

TEST(many_peers_cost_a_line_their_names_and_not_its_frames)
{
    AUTO_ROWS rows = {0};
    char peer[32];

    for (int i = 0; i < 1000; i++) {
        snprintf(peer, sizeof(peer), "10.0.0.7:%d", i);
        add(&rows, 100, peer, "fetch@data.py:41;" CALLERS);
    }
    wall_rows_trim(&rows);
    assert_int_equal(ms_under(&rows, "fetch@data.py:41;" CALLERS), 100000);
}

TEST(withholding_stacks_leaves_no_frame_and_no_count_of_them)
{
    AUTO_ARENA arena = {0};
    AUTO_ROWS rows = {0};

    add(&rows, 1000, "", "a@model.py:1;" CALLERS);
    add(&rows, 2000, "", "b@model.py:2;" CALLERS);
    const char *text = wall_rows_text(&arena, &rows, false, MAX_JSON_SIZE);
    assert_non_null(strstr(text, ";+4\""));
    assert_string_equal(wall_rows_withhold(&arena, text, PRIVACY_OPEN),
                        "[{\"class\":\"compute\",\"seconds\":3.0}]");
}

TEST(a_count_of_frames_that_are_not_there_adds_none)
{
    AUTO_ROWS rows = {0};

    wall_rows_add_text(&rows, "[{\"class\":\"gc\",\"stack\":\"+7\"},"
                              "{\"class\":\"gil\",\"stack\":\"a@b.py:1\"},"
                              "{\"class\":\"dns\",\"stack\":\"c@d.py:2;+-1\"}]");
    assert_string_equal(rows.items[0].key.stack, "");
    assert_string_equal(rows.items[2].key.stack, "c@d.py:2;a@b.py:1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_span_holds_forty_deep_stacks_whole),
        cmocka_unit_test(a_span_with_less_room_keeps_the_time_under_its_callers),
        cmocka_unit_test(the_least_room_goes_to_the_line_that_a_finding_cites),
        cmocka_unit_test(the_rare_lines_of_a_long_run_gather_in_their_caller),
        cmocka_unit_test(many_peers_cost_a_line_their_names_and_not_its_frames),
        cmocka_unit_test(withholding_stacks_leaves_no_frame_and_no_count_of_them),
        cmocka_unit_test(a_count_of_frames_that_are_not_there_adds_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
