#include "exporter/report/compare_facts.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/model/quantities.h"
#include "exporter/report/facts.h"

enum { NAMED_VALUES = 3 };

/* An amount differs when one side is this many times the other. */
#define LEAST_TIME_RATIO 1.05
#define LEAST_TOTAL_RATIO 1.2

struct fact {
    const char *what, *path;
    enum unit unit;
    const char *zero; /* what 0 means, if not a number */
};

static struct formatted format_amount(const struct fact *fact, double amount)
{
    struct formatted out;

    if (amount == 0 && fact->zero)
        snprintf(out.text, sizeof(out.text), "%s", fact->zero);
    else if (fact->unit == UNIT_SECONDS)
        out = format_duration(ns_of(amount));
    else if (fact->unit == UNIT_BYTES)
        out = format_bytes((uint64_t)fmin(fmax(amount, 0), 1e19));
    else
        snprintf(out.text, sizeof(out.text), "%.15g", round(100 * amount) / 100);
    return out;
}

/* Takes both texts. What either run does not know is no difference. */
static void add_difference(json_t *list, const char *what, json_t *this, json_t *other)
{
    if (json_string_length(this) && json_string_length(other) && !json_equal(this, other))
        json_array_append_new(list, json_pack("{so sO sO}", "what",
                                              json_text("%c%s", toupper(what[0]), what + 1), "this",
                                              this, "other", other));
    json_decref(this);
    json_decref(other);
}

static void add_amounts(json_t *list, const struct fact *fact, const json_t *report,
                        const json_t *other)
{
    if (json_is_number(json_at(report, fact->path)) && json_is_number(json_at(other, fact->path)))
        add_difference(list, fact->what,
                       json_string(format_amount(fact, json_number_at(report, fact->path)).text),
                       json_string(format_amount(fact, json_number_at(other, fact->path)).text));
}

static bool are_apart(double a, double b, double ratio)
{
    return a != b && fmax(a, b) >= ratio * fmin(a, b);
}

/* The values that the replicas have, as the keys of an object. */
static json_t *values_of(const json_t *report, const struct fact *fact)
{
    json_t *values = json_object(), *replica;
    size_t i;

    json_array_foreach (json_at(report, "replicas"), i, replica) {
        const json_t *value = json_at(replica, fact->path);
        if (json_string_length(value))
            json_object_set_new(values, json_string_value(value), json_true());
        else if (json_is_number(value))
            json_object_set_new(values, format_amount(fact, json_number_value(value)).text,
                                json_true());
    }
    return values;
}

/* Those that the other run lacks come first. */
static json_t *values_text(json_t *values, const json_t *others)
{
    size_t count = json_object_size(values), named = 0;
    json_t *text = json_string(""), *unused;
    const char *value;

    for (int shared = 0; shared <= 1; shared++) {
        json_object_foreach (values, value, unused) {
            if (named == NAMED_VALUES || (json_object_get(others, value) != NULL) != shared)
                continue;
            json_auto_t *before = text;
            text = json_text("%s%s%s", json_string_value(before), named++ ? ", " : "", value);
        }
    }
    json_auto_t *first = text;
    return count > named ? json_text("%s and %zu more", json_string_value(first), count - named)
                         : json_incref(first);
}

static void add_replica_facts(json_t *list, const json_t *report, const json_t *other)
{
    static const struct fact facts[] = {
        {"CPU limit, in cores", "limits/cpu_cores", UNIT_COUNT, "none"},
        {"CPUs allowed", "limits/cpus", UNIT_COUNT, NULL},
        {"Memory limit", "limits/memory_bytes", UNIT_BYTES, "none"},
        {"Memory throttled from", "limits/memory_high_bytes", UNIT_BYTES, "none"},
        {"Node", "node", UNIT_COUNT, NULL},
        {"Kernel", "kernel", UNIT_COUNT, NULL},
        {"Python", "python", UNIT_COUNT, NULL},
        {"Threads", "thread_count", UNIT_COUNT, NULL},
    };

    for (const struct fact *fact = facts; fact < facts + ARRAY_SIZE(facts); fact++) {
        json_auto_t *these = values_of(report, fact), *others = values_of(other, fact);
        if (!json_equal(these, others))
            add_difference(list, fact->what, values_text(these, others),
                           values_text(others, these));
    }
}

static json_t *ending_text(const json_t *report)
{
    const json_t *attempts = json_at(report, "attempts");

    return json_string(json_ending(json_array_get(attempts, json_array_size(attempts) - 1)).text);
}

static void add_run_facts(json_t *list, const json_t *report, const json_t *other)
{
    static const struct {
        struct fact fact;
        double ratio;
    } facts[] = {
        {{"Duration", "run/duration_s", UNIT_SECONDS, NULL}, LEAST_TIME_RATIO},
        {{"Steps", "steps/count", UNIT_COUNT, NULL}, LEAST_TIME_RATIO},
        {{"Median step", "steps/median_s", UNIT_SECONDS, NULL}, LEAST_TIME_RATIO},
        {{"Slowest 1% of steps", "steps/p99_s", UNIT_SECONDS, NULL}, LEAST_TOTAL_RATIO},
        {{"Time to the first step", "steps/first_at_s", UNIT_SECONDS, NULL}, LEAST_TOTAL_RATIO},
        {{"Replicas", "run/replicas", UNIT_COUNT, NULL}, 1},
    };

    for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
        if (are_apart(json_number_at(report, facts[i].fact.path),
                      json_number_at(other, facts[i].fact.path), facts[i].ratio))
            add_amounts(list, &facts[i].fact, report, other);
    add_difference(list, "Attempts", json_text("%zu", json_array_size(json_at(report, "attempts"))),
                   json_text("%zu", json_array_size(json_at(other, "attempts"))));
    add_difference(list, "End", ending_text(report), ending_text(other));
}

/* A total that only follows the run's length says nothing new. */
static void add_totals(json_t *list, const json_t *report, const json_t *other)
{
    static const double floors[] = {[UNIT_COUNT] = 3, [UNIT_SECONDS] = 1, [UNIT_BYTES] = 1e6};
    char path[128];

    for (const struct quantity *total = quantities; total < quantities + TOTAL_COUNT; total++) {
        snprintf(path, sizeof(path), "totals/%s/%s", total->group, total->name);
        double ours = json_number_at(report, path), theirs = json_number_at(other, path);

        if (total->label && fabs(ours - theirs) >= floors[total->unit] &&
            are_apart(ours, theirs, LEAST_TOTAL_RATIO) &&
            are_apart(ours * report_running_s(other), theirs * report_running_s(report),
                      LEAST_TOTAL_RATIO))
            add_amounts(list, &(struct fact){total->label, path, total->unit, NULL}, report, other);
    }
}

json_t *compare_facts(const json_t *report, const json_t *other)
{
    json_t *list = json_array();

    add_run_facts(list, report, other);
    add_replica_facts(list, report, other);
    add_totals(list, report, other);
    return list;
}
