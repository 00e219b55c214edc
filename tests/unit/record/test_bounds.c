/* The lists that are capped keep the worst, and still add up. */
#include "exporter/model/measures.h"
#include "tests/unit/base/harness.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_worst_events_of_each_name_are_kept_and_the_rest_counted),
        cmocka_unit_test(an_event_cuts_text_that_does_not_fit),
        cmocka_unit_test(a_breakdown_of_many_names_keeps_the_worst_and_its_sum),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
