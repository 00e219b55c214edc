#include <math.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/report/facts.h"

double json_largest(const json_t *numbers)
{
    double most = 0;

    for (size_t i = 0; i < json_array_size(numbers); i++)
        most = fmax(most, json_number_value(json_array_get(numbers, i)));
    return most;
}

struct steps_words steps_words(const json_t *report)
{
    const json_t *steps = json_at(report, "steps"), *slowdown = json_at(steps, "slowdown");
    struct steps_words words = {"", ""};

    if (json_is_object(steps))
        snprintf(words.summary, sizeof(words.summary),
                 "%.0f steps: median %s, p99 %s. The first began after %s. They are %s.",
                 json_number_at(steps, "count"), DURATION_AT(steps, "median_s"),
                 DURATION_AT(steps, "p99_s"), DURATION_AT(steps, "first_at_s"),
                 json_text_at(steps, "method"));
    else if (json_is_object(json_at(report, "wall/phases")))
        snprintf(words.summary, sizeof(words.summary),
                 "No period is clear: no Python loop repeated for much of the run, or a tenth of "
                 "its turns were too quick to count.");
    if (json_is_object(slowdown))
        snprintf(words.slowdown, sizeof(words.slowdown),
                 "From about %.19s UTC a step took %s, not %s; %s grew most, by %s a step.",
                 format_clock(ns_of(time_at(slowdown, "at"))).text,
                 DURATION_AT(slowdown, "after_s"), DURATION_AT(slowdown, "before_s"),
                 json_text_at(slowdown, "class"), DURATION_AT(slowdown, "class_grew_s"));
    return words;
}
