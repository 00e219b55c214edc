/* What a digest keeps of when things happened, read back through a report. */
#include "tests/unit/base/harness.h"

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"
#include "exporter/record/digest.h"
#include "exporter/report/json.h"

#define MINUTE (60 * NS_PER_S)
#define START (UINT64_C(1800000000) * NS_PER_S)

static void add_digest(struct summary *summary, int pod, int minutes, double (*lost_s)(int, int))
{
    __attribute__((cleanup(digest_done))) struct digest digest = {0};
    AUTO_ARENA arena = {0};
    struct span span;

    for (int minute = 0; minute < minutes; minute++) {
        span = (struct span){.span_id = {{pod + 1, minute}},
                             .start_ns = START + minute * MINUTE,
                             .end_ns = START + (minute + 1) * MINUTE};
        attrs_set_string(&arena, &span.resource, "k8s.pod.uid", (char[]){(char)('a' + pod), 0});
        attrs_set_int(&arena, &span.attrs, "runprobe.schema", 1);
        attrs_set_double(&arena, &span.attrs, "runprobe.cost.disk_slow_s", lost_s(pod, minute));
        digest_add(&digest, &span, 8);
    }
    digest_to_span(&digest, &(struct trace_id){{1}}, &arena, &span);
    assert_int_equal(summary_add_span(summary, &span), 0);
}

static json_t *report_of(int pods, int minutes, double (*lost_s)(int pod, int minute))
{
    AUTO_SUMMARY summary = {0};

    for (int pod = 0; pod < pods; pod++)
        add_digest(&summary, pod, minutes, lost_s);
    summary_finish(&summary);
    return report_json(&summary);
}

static double one_burst(int pod, int minute)
{
    return minute == 37 ? 40 : 0.1 * ((minute + pod) % 7);
}

TEST(a_burst_is_drawn_in_its_minute)
{
    json_auto_t *report = report_of(2, 60, one_burst);
    const json_t *shares =
        json_at(json_array_get(json_at(report, "replicas"), 0), "timeline/causes/disk_slow");

    for (size_t minute = 0; minute < 60; minute++)
        assert_float_equal(json_number_value(json_array_get(shares, minute)),
                           minute == 37 ? 40.0 / 60 : 0, 0.02);
}

/* Too many for a course, and a little different on each replica. */
static double many_bursts(int pod, int minute)
{
    return minute % 4 == 1 ? 30 + (minute * 7 + pod * 13) % 5 * 0.5 : 0;
}

TEST(bursts_that_all_replicas_share_make_no_straggler)
{
    json_auto_t *report = report_of(3, 120, many_bursts);
    const json_t *findings = json_at(report, "findings");

    assert_int_equal(json_array_size(findings), 1);
    assert_string_equal(json_text_at(json_array_get(findings, 0), "kind"), "disk_slow");
    assert_float_equal(json_number_at(json_array_get(findings, 0), "seconds"), 30 * 31, 10);
}

static double one_and_then_another(int pod, int minute)
{
    return (pod == 0 && minute >= 5 && minute < 15) || (pod == 2 && minute >= 40 && minute < 48)
               ? 30
               : 0;
}

TEST(two_stragglers_in_one_digest_have_a_finding_each)
{
    json_auto_t *report = report_of(3, 60, one_and_then_another);
    const json_t *first = json_array_get(json_at(report, "findings"), 0);
    const json_t *second = json_array_get(json_at(report, "findings"), 1);

    assert_string_equal(json_text_at(first, "kind"), "straggler");
    assert_string_equal(json_text_at(second, "kind"), "straggler");
    assert_float_equal(json_number_at(first, "seconds"), 300, 1);
    assert_float_equal(json_number_at(second, "seconds"), 240, 1);
    assert_contains(json_text_at(first, "end"), "T08:15:00");
    assert_contains(json_text_at(second, "start"), "T08:40:00");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_is_drawn_in_its_minute),
        cmocka_unit_test(bursts_that_all_replicas_share_make_no_straggler),
        cmocka_unit_test(two_stragglers_in_one_digest_have_a_finding_each),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
