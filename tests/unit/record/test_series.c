#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/record/series.h"
#include "tests/unit/base/harness.h"

enum { NAMESPACES = 250, ONE_POINT_EACH = 4 * 28 + 5 };

static const char *const outcomes[] = {"ok", "timeout", "nxdomain"};

/* A second of CPU, and a lookup of a second for each outcome. */
static void add_namespace(struct series_table *table, int number, uint64_t now_ns)
{
    struct histogram lookups[ARRAY_SIZE(outcomes)];
    const struct measures measures = {.totals[TOTAL_CPU_TIME] = NS_PER_S,
                                      .histograms = {lookups, ARRAY_SIZE(lookups)}};
    char namespace[32];

    for (size_t i = 0; i < ARRAY_SIZE(lookups); i++)
        lookups[i] = (struct histogram){HISTOGRAM_DNS, outcomes[i], NS_PER_S, .buckets[18] = 1};
    snprintf(namespace, sizeof(namespace), "team-%d", number);
    series_table_add(table, namespace, "training", &measures, now_ns);
}

static struct series_table *crowded(size_t max_series)
{
    struct series_table *table = NULL;

    assert_int_equal(series_table_new(max_series, &table), 0);
    for (int i = 0; i < NAMESPACES; i++)
        add_namespace(table, i, 10);
    return table;
}

struct tally {
    size_t series, named_counters, overflows, lookups;
    double cpu_s, timeouts;
    uint64_t latest_start_ns;
};

static void count_point(struct tally *tally, const struct metric *metric,
                        const struct metric_point *point)
{
    bool named = attrs_find(&point->attrs, "k8s.namespace.name");

    assert_true(named != attrs_bool(&point->attrs, "otel.metric.overflow"));
    tally->overflows += !named;
    tally->latest_start_ns = point->start_ns;
    if (!point->buckets) {
        tally->series++;
        tally->named_counters += named;
        tally->cpu_s += point->value;
        return;
    }
    tally->series += metric->bound_count + 3; /* with +Inf, _sum and _count */
    tally->lookups += point->buckets[18];
    if (strcmp(attrs_string(&point->attrs, "runprobe.dns.outcome"), "timeout") == 0)
        tally->timeouts += point->value;
}

static struct tally tally_of(const struct series_table *table)
{
    AUTO_ARENA arena = {0};
    struct metric_set set = {0};
    struct tally tally = {0};

    series_table_export(table, &arena, &set);
    for (size_t i = 0; i < set.count; i++)
        for (size_t at = 0; at < set.metrics[i].point_count; at++)
            count_point(&tally, &set.metrics[i], &set.metrics[i].points[at]);
    assert_int_equal(series_table_count(table), tally.series);
    return tally;
}

TEST(the_bound_counts_buckets_and_totals_add_up)
{
    static const size_t limits[] = {0, ONE_POINT_EACH, 150, 200, 500, 2000, 20000};

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        AUTO(series_table_free) struct series_table *table = crowded(limits[i]);
        struct tally tally = tally_of(table);

        assert_true(tally.series <= (limits[i] ?: ONE_POINT_EACH));
        assert_float_equal(tally.cpu_s, NAMESPACES, 0);
        assert_int_equal(tally.lookups, NAMESPACES * ARRAY_SIZE(outcomes));
    }
}

TEST(histograms_give_up_their_namespace_first_and_keep_their_outcome)
{
    AUTO(series_table_free) struct series_table *table = crowded(2000);
    struct tally tally = tally_of(table);

    assert_int_equal(tally.named_counters, NAMESPACES);
    assert_int_equal(tally.overflows, ARRAY_SIZE(outcomes));
    assert_float_equal(tally.timeouts, NAMESPACES, 0);
}

TEST(idle_series_make_room)
{
    AUTO(series_table_free) struct series_table *table = crowded(500);

    series_table_expire(table, 11);
    add_namespace(table, NAMESPACES, 20);
    struct tally tally = tally_of(table);
    assert_int_equal(tally.series, 1 + 28 * ARRAY_SIZE(outcomes));
    assert_int_equal(tally.overflows, 0);
    assert_int_equal(tally.latest_start_ns, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bound_counts_buckets_and_totals_add_up),
        cmocka_unit_test(histograms_give_up_their_namespace_first_and_keep_their_outcome),
        cmocka_unit_test(idle_series_make_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
