/* A course as an attribute. It gives only the shape: the span's own totals stay the amounts. */
#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"
#include "exporter/model/course.h"

#define LEAST_LISTED_SHARE 0.02

#define ASIDE_NAME(id, name, total) name,
static const char *const aside_names[ASIDES] = {ASIDE_ROWS(ASIDE_NAME)};

static json_t *rounded(double seconds)
{
    return json_real(round(100 * seconds) / 100);
}

static json_t *listed(const char *const *names, const float *seconds, int count, double of_s)
{
    json_t *json = json_object();

    for (int i = 0; i < count; i++)
        if (seconds[i] > LEAST_LISTED_SHARE * of_s)
            json_object_set_new(json, names[i], rounded(seconds[i]));
    return json;
}

static json_t *part_json(const struct timed_costs *part, uint64_t start_ns,
                         const struct python_loop *steps)
{
    struct loop_mark mark = steps ? timed_costs_of_loop(part, &steps->name) : (struct loop_mark){0};

    json_t *json = json_pack(
        "{s[oo] so so so so so* so*}", "at", rounded(seconds_of(part->start_ns - start_ns)),
        rounded(seconds_of(part->end_ns - start_ns)), "seen", rounded(part->observed_s), "cpu",
        rounded(part->cpu_s), "cost",
        listed(cause_names, part->cost_s, CAUSE_COUNT, part->observed_s), "by",
        listed(wall_class_names, part->class_s, WALL_CLASSES, part->observed_s), "steps",
        mark.timed > 0 ? json_pack("[Io]", (json_int_t)mark.timed, rounded(mark.timed_s)) : NULL,
        "blurred", part->is_blurred ? json_true() : NULL);

    json_object_update_new(json, listed(aside_names, part->aside_s, ASIDES, part->observed_s));
    return json;
}

char *course_dump(const struct course *course, const struct python_loop *steps)
{
    json_t *parts = json_array();

    for (size_t i = 0; i < course->count; i++)
        json_array_append_new(parts, part_json(&course->parts[i], course->parts->start_ns, steps));
    json_auto_t *json = json_pack("{so* so}", "loop",
                                  steps ? loop_name_to_json(&steps->name) : NULL, "parts", parts);
    return json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));
}

static float seconds_in(const json_t *number)
{
    return (float)fmin(fmax(json_number_value(number), 0), 1e9);
}

static struct timed_costs read_part(const json_t *json, const struct timed_costs *whole,
                                    const json_t *loop)
{
    const json_t *at = json_at(json, "at"), *steps = json_at(json, "steps");
    uint64_t length_ns = whole->end_ns - whole->start_ns;
    uint64_t from_ns = MIN(ns_of(json_number_value(json_array_get(at, 0))), length_ns);
    uint64_t to_ns = MIN(ns_of(json_number_value(json_array_get(at, 1))), length_ns);
    struct timed_costs part = {
        whole->start_ns + from_ns,
        whole->start_ns + MAX(from_ns, to_ns),
        seconds_in(json_at(json, "seen")),
        seconds_in(json_at(json, "cpu")),
        .loops = {{loop_name_of_json(loop), seconds_in(json_array_get(steps, 0)),
                   seconds_in(json_array_get(steps, 1))}},
        .span_start_ns = whole->start_ns,
        .span_end_ns = whole->end_ns,
        .is_blurred = json_is_true(json_at(json, "blurred")),
    };

    for (int i = 0; i < CAUSE_COUNT; i++)
        part.cost_s[i] = seconds_in(json_object_get(json_at(json, "cost"), cause_names[i]));
    for (int i = 0; i < WALL_CLASSES; i++)
        part.class_s[i] = seconds_in(json_object_get(json_at(json, "by"), wall_class_names[i]));
    for (int i = 0; i < ASIDES; i++)
        part.aside_s[i] = seconds_in(json_object_get(json, aside_names[i]));
    return part;
}

#define AMOUNT(stretch, offset) (*(float *)((char *)(stretch) + (offset)))

/* What was too small to list is spread by the time observed, which is made whole first. */
static void make_whole(struct course *course, struct timed_costs *whole, const float *amount)
{
    size_t offset = (const char *)amount - (const char *)whole;
    float listed_s = 0, observed_s = 0;

    for (size_t i = 0; i < course->count; i++) {
        listed_s += AMOUNT(&course->parts[i], offset);
        observed_s += course->parts[i].observed_s;
    }
    for (struct timed_costs *part = course->parts; part < course->parts + course->count; part++) {
        float share = observed_s > 0 ? part->observed_s / observed_s : 1 / (float)course->count;

        if (listed_s > *amount)
            AMOUNT(part, offset) *= *amount / listed_s;
        else
            AMOUNT(part, offset) += (*amount - listed_s) * share;
    }
}

void course_divide(const struct timed_costs *whole, const char *text, struct course *ret_course)
{
    json_auto_t *json = json_loads(text, 0, NULL);
    const json_t *parts = json_at(json, "parts");
    struct timed_costs all = *whole;

    ret_course->parts[0] = all;
    ret_course->count = 1;
    if (json_array_size(parts) < 2 || json_array_size(parts) > COURSE_PARTS)
        return;
    ret_course->count = json_array_size(parts);
    for (size_t i = 0; i < ret_course->count; i++)
        ret_course->parts[i] = read_part(json_array_get(parts, i), whole, json_at(json, "loop"));
    make_whole(ret_course, &all, &all.observed_s);
    make_whole(ret_course, &all, &all.cpu_s);
    for (int i = 0; i < CAUSE_COUNT; i++)
        make_whole(ret_course, &all, &all.cost_s[i]);
    for (int i = 0; i < WALL_CLASSES; i++)
        make_whole(ret_course, &all, &all.class_s[i]);
    for (int i = 0; i < ASIDES; i++)
        make_whole(ret_course, &all, &all.aside_s[i]);
    for (struct timed_costs *part = ret_course->parts; part < ret_course->parts + ret_course->count;
         part++)
        part->waiting_s = part->class_s[WALL_REPLICA] + part->class_s[WALL_GPU];
}
