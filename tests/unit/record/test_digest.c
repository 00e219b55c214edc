#include "tests/unit/base/harness.h"

#include "exporter/base/text.h"
#include "exporter/model/slice.h"
#include "exporter/record/digest.h"
#include "exporter/record/fit.h"
#include "exporter/record/series.h"

#define AUTO_DIGEST __attribute__((cleanup(digest_done))) struct digest

static const struct trace_id run = {{0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef, 0x01, 0x23,
                                     0x45, 0x67, 0x89, 0xab, 0xcd, 0xef}};

/* The first minute of a slice. */
static struct span window_in(struct arena *arena, int slice)
{
    struct span span = {.span_id = {{slice}},
                        .name = "window",
                        .start_ns = slice * SLICE_NS,
                        .end_ns = slice * SLICE_NS + 60 * NS_PER_S};

    attrs_set_string(arena, &span.attrs, "runprobe.span.kind", "window");
    return span;
}

static struct attrs *add_event(struct arena *arena, struct span *span, const char *name,
                               double seconds)
{
    struct span_event *event = ARENA_APPEND(arena, span->events, span->event_count);

    if (!event)
        abort();
    *event = (struct span_event){name, .time_ns = span->start_ns + span->event_count};
    attrs_set_double(arena, &event->attrs, "runprobe.duration_s", seconds);
    return &event->attrs;
}

TEST(a_slice_id_is_the_documented_hash)
{
    struct trace_id id;
    char text[33];

    slice_trace_id(&run, 3000000, &id);
    hex_encode(text, id.bytes, sizeof(id));
    assert_string_equal(text, "d48b442cec767ece200f5986a7b180be");
    slice_trace_id(&run, -1, &id);
    assert_memory_equal(&id, &run, sizeof(id));
}

TEST(sums_add_up_and_facts_come_from_the_latest_window)
{
    AUTO_ARENA arena = {0};
    AUTO_DIGEST digest = {0};
    struct span span;

    for (int i = 1; i <= 10; i++) {
        span = window_in(&arena, i);
        attrs_set_double(&arena, &span.attrs, "runprobe.cost.disk_slow_s", 0.1);
        attrs_set_int(&arena, &span.attrs, "runprobe.dns.queries", 0);
        attrs_set_int(&arena, &span.attrs, "runprobe.pod.restarts", i);
        attrs_set_string(&arena, &span.attrs, "runprobe.symptom", "disk");
        attrs_set_string(&arena, &span.attrs, "runprobe.filesystems",
                         "[{\"name\":\"nfs\",\"wait_s\":0.5}]");
        attrs_set_string(&arena, &span.attrs, "runprobe.histogram.dns",
                         i % 2 ? "{\"ok\":[3,1,2]}" : "{\"ok\":[4,1,0,7]}");
        digest_add(&digest, &span, 8);
    }
    digest_to_span(&digest, &run, &arena, &span);
    assert_true(span_is_digest(&span));
    assert_true(attrs_number(&span.attrs, "runprobe.cost.disk_slow_s", 0) == 1);
    assert_true(attrs_number(&span.attrs, "runprobe.span.observed_s", 0) == 600);
    assert_int_equal(attrs_int(&span.attrs, "runprobe.dns.queries", -1), 0);
    assert_null(attrs_find(&span.attrs, "runprobe.dns.timeouts"));
    assert_int_equal(attrs_int(&span.attrs, "runprobe.pod.restarts", 0), 10);
    assert_null(attrs_find(&span.attrs, "runprobe.symptom"));
    assert_string_equal(attrs_string(&span.attrs, "runprobe.filesystems"),
                        "[{\"name\":\"nfs\",\"wait_s\":5.0}]");
    assert_string_equal(attrs_string(&span.attrs, "runprobe.histogram.dns"),
                        "{\"ok\":[3,5,15,0,35]}");
}

TEST(the_worst_events_and_slices_are_kept)
{
    AUTO_ARENA arena = {0};
    AUTO_DIGEST digest = {0};
    struct span span;

    for (int i = 1; i <= 100; i++) {
        AUTO_ARENA passing = {0};
        span = window_in(&passing, i);
        attrs_set_double(&passing, &span.attrs, "runprobe.stall.disk_min_s", i % 60);
        add_event(&passing, &span, i == 1 ? "runprobe.process.oom_kill" : "runprobe.offcpu.disk",
                  i % 60);
        digest_add(&digest, &span, 2);
    }
    digest_to_span(&digest, &run, &arena, &span);
    assert_int_equal(span.event_count, 2);
    assert_int_equal(span.dropped_events, 98);
    assert_string_equal(span.events[0].name, "runprobe.process.oom_kill");
    assert_true(attrs_number(&span.events[1].attrs, "runprobe.duration_s", 0) == 59);
    assert_int_equal(span.link_count, DIGEST_LINKS);
    for (int i = 0; i < DIGEST_LINKS; i++)
        assert_int_equal(span.links[i].span_id.bytes[0], 59 - i);
}

TEST(a_span_sheds_all_but_its_totals)
{
    AUTO_ARENA arena = {0};
    struct span span = window_in(&arena, 1);

    attrs_set_double(&arena, &span.attrs, "runprobe.offcpu.disk_s", 0);
    attrs_set_double(&arena, &span.attrs, "runprobe.stall.disk_min_s", 0);
    add_event(&arena, &span, "runprobe.offcpu.disk", 1);
    span_fit(&arena, &span, span_size(&span));
    assert_int_equal(span.attrs.count + span.event_count, 4);
    span_fit(&arena, &span, 1);
    assert_non_null(attrs_find(&span.attrs, "runprobe.offcpu.disk_s"));
    assert_int_equal(span.attrs.count + span.event_count, 2);
    assert_int_equal(span.dropped_events, 1);
}

static void add_block_event(struct arena *arena, struct span *span, const char *operation,
                            double seconds)
{
    struct attrs *attrs = add_event(arena, span, "runprobe.block.slow", seconds);

    attrs_set_string(arena, attrs, "runprobe.block.operation", operation);
    attrs_set_string(arena, attrs, "runprobe.device.type", "nvme");
}

TEST(each_histogram_has_its_own_longest_event_as_exemplar)
{
    struct histogram histograms[] = {{HISTOGRAM_DNS, "timeout", .sum_ns = 1},
                                     {HISTOGRAM_OFFCPU, "disk", .sum_ns = 1},
                                     {HISTOGRAM_READ, "nvme", .sum_ns = 1},
                                     {HISTOGRAM_FLUSH, "nvme", .sum_ns = 1}};
    const struct measures measures = {.histograms = {histograms, 4}};
    AUTO(series_table_free) struct series_table *table = NULL;
    AUTO_ARENA arena = {0};
    struct span span = window_in(&arena, 7);
    struct metric_set set = {0};

    assert_int_equal(series_table_new(5000, &table), 0);
    series_table_add(table, "team", "job", &measures, 1);
    attrs_set_string(&arena, add_event(&arena, &span, "runprobe.dns.timeout", 1),
                     "runprobe.dns.outcome", "timeout");
    add_event(&arena, &span, "runprobe.offcpu.disk", 2);
    add_event(&arena, &span, "runprobe.offcpu.disk", 0.5);
    add_event(&arena, &span, "runprobe.offcpu.stuck", 30);
    add_block_event(&arena, &span, "read", 3);
    add_block_event(&arena, &span, "flush", 4);
    add_block_event(&arena, &span, "write", 5);
    series_table_add_exemplars(table, "team", "job", &span);
    series_table_export(table, &arena, &set);
    assert_int_equal(set.count, 4);
    for (size_t i = 0; i < set.count; i++) {
        assert_int_equal(set.metrics[i].points[0].exemplar_count, 1);
        assert_true(set.metrics[i].points[0].exemplars[0].value == (double)i + 1);
        assert_int_equal(set.metrics[i].points[0].exemplars[0].span_id.bytes[0], 7);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slice_id_is_the_documented_hash),
        cmocka_unit_test(sums_add_up_and_facts_come_from_the_latest_window),
        cmocka_unit_test(the_worst_events_and_slices_are_kept),
        cmocka_unit_test(a_span_sheds_all_but_its_totals),
        cmocka_unit_test(each_histogram_has_its_own_longest_event_as_exemplar),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
