/* The lists that are capped keep the worst, and still add up. */
#include "tests/unit/base/harness.h"

#include "exporter/record/series.h"

TEST(the_worst_events_of_each_name_are_kept_and_the_rest_counted)
{
    struct event_list list = {0};
    unsigned seed = 1;

    event_list_add(&list, &(struct probe_event){"rare", .end_ns = 5000, .severity = 1});
    for (uint64_t i = 0; i < 1000; i++)
        event_list_add(&list, &(struct probe_event){
                                  "common", .end_ns = i,
                                  .severity = i % 250 == 7 ? 9000 + i : rand_r(&seed) % 1000U});
    event_list_trim(&list, 3);
    assert_int_equal(list.count, 3);
    assert_int_equal(list.left_out, 998);
    assert_int_equal(list.items[0]->severity, 9507);
    assert_int_equal(list.items[1]->severity, 9757);
    assert_string_equal(list.items[2]->name, "rare");
    event_list_done(&list);
}

TEST(an_event_cuts_text_that_does_not_fit)
{
    AUTO_ARENA arena = {0};
    struct probe_event event = {.name = "long"};
    struct attrs attrs = {0};
    char text[EVENT_TEXT_SIZE];

    memset(text, 'x', sizeof(text) - 1);
    text[sizeof(text) - 1] = '\0';
    probe_event_set_string(&event, "first", "a\033b");
    probe_event_set_string(&event, "second", text);
    probe_event_set_string(&event, "third", text);
    probe_event_copy_fields(&event, &arena, &attrs);
    assert_string_equal(attrs_string(&attrs, "first"), "a?b");
    assert_int_equal(strlen(attrs_string(&attrs, "second")), EVENT_TEXT_SIZE - 5);
    assert_null(attrs_find(&attrs, "third"));
}

TEST(a_breakdown_of_many_names_keeps_the_worst_and_its_sum)
{
    struct breakdown tables[BREAKDOWN_KINDS] = {0};
    const struct breakdown *peers = &tables[BREAKDOWN_PEERS];
    char name[16];

    for (int i = 0; i < 10000; i++) {
        snprintf(name, sizeof(name), "peer-%d", i);
        breakdown_add(tables, BREAKDOWN_PEERS, name, NULL,
                      (uint64_t[ROW_COLUMNS]){i == 9000 ? 501 : 1});
        assert_true(peers->count <= BREAKDOWN_MAX_ROWS);
    }
    breakdown_rank(tables, BREAKDOWN_PEERS, 2);
    assert_string_equal(peers->rows[0].name, "peer-9000");
    assert_string_equal(peers->rows[1].name, BREAKDOWN_REST);
    assert_int_equal(peers->rows[0].values[0] + peers->rows[1].values[0], 10500);
    breakdowns_done(tables);
}

static struct metric exported_cpu(const struct series_table *table, struct arena *arena)
{
    struct metric_set set = {0};

    series_table_export(table, arena, &set);
    return set.count ? set.metrics[0] : (struct metric){0};
}

TEST(series_overflow_adds_up_and_idle_ones_make_room)
{
    AUTO(series_table_free) struct series_table *table = NULL;
    const struct measures one_second = {.totals[TOTAL_CPU_TIME] = 1000000000};
    AUTO_ARENA arena = {0};
    char namespace[32];

    assert_int_equal(series_table_new(3, &table), 0);
    for (int i = 0; i < 100; i++) {
        snprintf(namespace, sizeof(namespace), "team-%d", i);
        series_table_add(table, namespace, "training", &one_second, 10);
    }
    struct metric full = exported_cpu(table, &arena);
    assert_int_equal(full.point_count, 3);
    assert_true(attrs_bool(&full.points[2].attrs, "otel.metric.overflow"));
    assert_int_equal(full.points[2].attrs.count, 1);
    assert_float_equal(full.points[2].value, 98, 0);

    series_table_expire(table, 11);
    series_table_add(table, "team-99", "training", &one_second, 20);
    struct metric fresh = exported_cpu(table, &arena);
    assert_int_equal(fresh.point_count, 1);
    assert_string_equal(attrs_string(&fresh.points[0].attrs, "k8s.namespace.name"), "team-99");
    assert_int_equal(fresh.points[0].start_ns, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_worst_events_of_each_name_are_kept_and_the_rest_counted),
        cmocka_unit_test(an_event_cuts_text_that_does_not_fit),
        cmocka_unit_test(a_breakdown_of_many_names_keeps_the_worst_and_its_sum),
        cmocka_unit_test(series_overflow_adds_up_and_idle_ones_make_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
