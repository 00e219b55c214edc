#include "exporter/report/compare.h"

#include <math.h>
#include <string.h>

#include "exporter/base/json_text.h"
#include "exporter/model/quantities.h"
#include "exporter/report/activity_json.h"
#include "exporter/report/compare_facts.h"
#include "exporter/report/compare_time.h"
#include "exporter/report/facts.h"

enum { MAX_ROWS = CAUSE_COUNT + TOTAL_COUNT, SECONDS_PER_HOUR = 3600 };

/* A row needs one side to be this many times the other, and above its unit's floor. */
#define LEAST_RATIO 1.2

struct comparison_row {
    char what[64];
    const char *unit;
    double this, other;
    bool is_loss;
};

static double per_hour(const json_t *report, double amount)
{
    double seconds = report_running_s(report);

    return seconds > 0 ? amount * SECONDS_PER_HOUR / seconds : 0;
}

static double loss_per_hour(const json_t *report, enum cause cause)
{
    return per_hour(report, report_lost_to_s(report, cause));
}

static bool differs(const struct comparison_row *row)
{
    double floor = strcmp(row->unit, "s") == 0 ? 10 : strcmp(row->unit, "bytes") == 0 ? 1e6 : 1;

    return fabs(row->this - row->other) >= floor &&
           fmax(row->this, row->other) >= LEAST_RATIO * fmin(row->this, row->other);
}

static double weight_of(const struct comparison_row *row)
{
    double difference = fabs(row->this - row->other);

    return row->is_loss ? 1 + difference : difference / fmax(row->this, row->other);
}

static int heavier_first(const void *a, const void *b)
{
    return (weight_of(a) < weight_of(b)) - (weight_of(a) > weight_of(b))
               ?: strcmp(((const struct comparison_row *)a)->what,
                         ((const struct comparison_row *)b)->what);
}

static size_t collect_rows(const json_t *report, const json_t *other,
                           struct comparison_row rows[MAX_ROWS])
{
    static const char *const units[] = {
        [UNIT_COUNT] = "count", [UNIT_SECONDS] = "s", [UNIT_BYTES] = "bytes"};
    size_t count = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        rows[count] = (struct comparison_row){"", "s", loss_per_hour(report, cause),
                                              loss_per_hour(other, cause), true};
        snprintf(rows[count].what, sizeof(rows[count].what), "time lost to %s", cause_names[cause]);
        count += differs(&rows[count]);
    }
    for (const struct quantity *total = quantities; total < quantities + TOTAL_COUNT; total++) {
        char path[128];

        if (!total->label)
            continue;
        snprintf(path, sizeof(path), "totals/%s/%s", total->group, total->name);
        rows[count] = (struct comparison_row){"", units[total->unit],
                                              per_hour(report, json_number_at(report, path)),
                                              per_hour(other, json_number_at(other, path)), false};
        snprintf(rows[count].what, sizeof(rows[count].what), "%s", total->label);
        /* What either run did not measure is not a zero to compare with. */
        count += json_is_number(json_at(report, path)) && json_is_number(json_at(other, path)) &&
                 differs(&rows[count]);
    }
    return count;
}

/* For each hour of running, the largest differences first, and time lost before all else. */
static json_t *rows_json(const json_t *report, const json_t *other)
{
    struct comparison_row rows[MAX_ROWS];
    size_t count = collect_rows(report, other, rows);
    json_t *list = json_array();

    qsort(rows, count, sizeof(*rows), heavier_first);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{ss ss sf sf}", "what", rows[i].what, "unit",
                                              rows[i].unit, "this", round(rows[i].this * 10) / 10,
                                              "other", round(rows[i].other * 10) / 10));
    return list;
}

void report_add_comparison(json_t *report, const json_t *other)
{
    json_t *comparison = compare_time(report, other);

    json_object_update_new(comparison,
                           json_pack("{so sO? sO? so}", "differences", compare_facts(report, other),
                                     "run", json_at(other, "run"), "coverage",
                                     json_at(other, "coverage"), "rows", rows_json(report, other)));
    json_object_set_new(comparison, "new_activity",
                        new_activity_json(json_at(report, "activity"), json_at(other, "activity")));
    json_object_set_new(report, "comparison", comparison);
}
