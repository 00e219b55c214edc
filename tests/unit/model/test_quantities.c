/* What the table of quantities decides: merging, writing and withholding. */
#include "tests/unit/base/harness.h"

#include "exporter/base/clock.h"
#include "exporter/model/sum.h"
#include "exporter/model/withhold.h"

static const enum privacy all =
    PRIVACY_OPEN | PRIVACY_DNS_NAMES | PRIVACY_ADDRESSES | PRIVACY_STACKS;

TEST(every_total_has_its_own_key_and_the_unit_that_the_key_says)
{
    for (int i = 0; i < SUMMED_COUNT; i++) {
        const char *key = quantities[i].key;
        assert_ptr_equal(quantity_find(key), &quantities[i]);
        assert_int_equal(quantities[i].index, i);
        assert_int_equal(quantities[i].unit == UNIT_SECONDS, !strcmp(key + strlen(key) - 2, "_s"));
    }
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        assert_string_equal(quantities[TOTAL_OFFCPU + reason].counter_label, reason_names[reason]);
        if (reason < STALL_COUNT)
            assert_contains(quantities[TOTAL_STALL_MAX(reason)].key, reason_names[reason]);
    }
    assert_string_equal(not_measured_key(SIGNAL_BLOCK), "runprobe.not_measured.block");
}

/* Of a span and of its event alike. */
static bool is_exported(const char *key, enum privacy allowed)
{
    AUTO_ARENA arena = {0};
    struct span_event event = {.name = "event"};
    struct span span = {.events = &event, .event_count = 1};

    attrs_set_string(&arena, &span.attrs, key, "private");
    event.attrs = span.attrs;
    span_withhold(&arena, &span, allowed);
    assert_int_equal(span.attrs.count, span.events[0].attrs.count);
    return span.attrs.count;
}

TEST(what_has_no_class_is_never_exported)
{
    assert_true(is_exported("thread.name", PRIVACY_OPEN));
    assert_false(is_exported("process.command_line", all));
    assert_false(is_exported("runprobe.stack.python", all));
}

TEST(each_class_is_withheld_alone)
{
    static const struct {
        const char *key;
        enum privacy class;
    } rows[] = {
        {"dns.question.name", PRIVACY_DNS_NAMES},  {"network.peer.address", PRIVACY_ADDRESSES},
        {"runprobe.peers", PRIVACY_ADDRESSES},     {"runprobe.pod.addresses", PRIVACY_ADDRESSES},
        {"runprobe.stack.kernel", PRIVACY_STACKS}, {"runprobe.stack.user", PRIVACY_STACKS},
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        assert_true(is_exported(rows[i].key, rows[i].class));
        assert_false(is_exported(rows[i].key, all & ~rows[i].class));
    }
}

static struct span window_at(struct arena *arena, int minute)
{
    struct span span = {.start_ns = minute * 60 * NS_PER_S, .end_ns = (minute + 1) * 60 * NS_PER_S};
    char thread[16];

    snprintf(thread, sizeof(thread), "loop-%d", minute);
    attrs_set_double(arena, &span.attrs, "runprobe.cpu.time_s", 0.1);
    attrs_set_string(arena, &span.attrs, "runprobe.loop.thread", thread);
    attrs_set_string(arena, &span.attrs, "runprobe.histogram.dns", "{\"ok\":[3,1,2]}");
    attrs_set_string(arena, &span.attrs, "runprobe.symptom", "disk_slow");
    return span;
}

TEST(spans_merge_alike_in_any_order_and_through_any_sums)
{
    AUTO_ARENA arena = {0};
    AUTO_SUM whole = {0};
    struct span written = {0};

    for (int part = 0; part < 4; part++) {
        AUTO_SUM sum = {0};
        for (int i = 0; i < 50; i++) {
            struct span span = window_at(&arena, (part * 50 + i) * 77 % 200);
            sum_add_span(&sum, &span);
        }
        sum_add(&whole, &sum);
    }
    sum_to_span(&whole, &arena, &written);
    assert_true(written.start_ns == 0 && written.end_ns == whole.observed_ns);
    assert_int_equal(whole.windows, 200);
    assert_int_equal(written.attrs.count, 3);
    assert_true(attrs_number(&written.attrs, "runprobe.cpu.time_s", 0) == 20);
    assert_string_equal(attrs_string(&written.attrs, "runprobe.loop.thread"), "loop-199");
    assert_string_equal(attrs_string(&written.attrs, "runprobe.histogram.dns"),
                        "{\"ok\":[3,200,400]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_total_has_its_own_key_and_the_unit_that_the_key_says),
        cmocka_unit_test(what_has_no_class_is_never_exported),
        cmocka_unit_test(each_class_is_withheld_alone),
        cmocka_unit_test(spans_merge_alike_in_any_order_and_through_any_sums),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
