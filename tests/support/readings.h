/* One reading of the probes as a line of JSON, and back. Times are nanoseconds, but in the rows. */
#pragma once

#include "exporter/base/json_text.h"
#include "exporter/base/text.h"
#include "exporter/model/measures.h"

static inline json_t *numbers_to_json(const uint64_t *numbers, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer((json_int_t)numbers[i]));
    return list;
}

static inline void numbers_from_json(const json_t *list, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = json_integer_value(json_array_get(list, i));
}

static inline json_t *event_to_json(const struct probe_event *event, uint64_t start_ns)
{
    json_t *fields = json_object();

    for (const struct attr *field = event->fields; field < event->fields + event->field_count;
         field++)
        json_object_set_new(fields, field->key,
                            field->type == ATTR_STRING ? json_string(event->text + field->integer)
                            : field->type == ATTR_INT  ? json_integer(field->integer)
                            : field->type == ATTR_BOOL ? json_boolean(field->boolean)
                                                       : json_real(field->real));
    const uint64_t times[] = {event->end_ns - start_ns, event->duration_ns, event->severity};
    return json_pack("[s o o]", event->name, numbers_to_json(times, 3), fields);
}

static inline void event_from_json(const json_t *json, uint64_t start_ns, struct measures *measures)
{
    uint64_t times[3];
    const char *key;
    json_t *value;

    numbers_from_json(json_array_get(json, 1), times, 3);
    struct probe_event event = {json_string_value(json_array_get(json, 0)), start_ns + times[0],
                                times[1], .severity = times[2]};
    json_object_foreach (json_array_get(json, 2), key, value) {
        if (json_is_string(value))
            probe_event_set_string(&event, key, json_string_value(value));
        else if (json_is_integer(value))
            probe_event_set_int(&event, key, json_integer_value(value));
        else if (json_is_boolean(value))
            probe_event_set_bool(&event, key, json_is_true(value));
        else
            probe_event_set_seconds(&event, key, (uint64_t)(1e9 * json_real_value(value)));
    }
    measures_add_event(measures, &event);
}

static inline json_t *wall_to_json(const struct wall *wall)
{
    AUTO_ARENA arena = {0};

    return json_pack("[I s s s]", (json_int_t)wall->ticks, wall->loop_name,
                     wall_rows_text(&arena, &wall->rows, true, SIZE_MAX),
                     wall_rows_text(&arena, &wall->rows, false, SIZE_MAX));
}

static inline void wall_from_json(const json_t *json, struct wall *wall)
{
    struct wall_rows rows = {0};

    wall->ticks += json_integer_value(json_array_get(json, 0));
    TEXT_COPY(wall->loop_name, json_string_value(json_array_get(json, 1)));
    wall_rows_add_text(&rows, json_string_value(json_array_get(json, 2)));
    wall_rows_add_text(&rows, json_string_value(json_array_get(json, 3)));
    for (size_t i = 0; i < rows.count; i++)
        wall_add_row(wall, &rows.items[i]);
    wall_rows_done(&rows);
}

/* It covers `length_ns` from `start_ns`, which is monotonic. */
static inline json_t *reading_to_json(const struct measures *measures, uint64_t start_ns,
                                      uint64_t length_ns)
{
    json_t *totals = json_object(), *events = json_array();

    for (int i = 0; i < TOTAL_COUNT; i++)
        if (measures->totals[i])
            json_object_set_new(totals, quantities[i].key,
                                json_integer((json_int_t)measures->totals[i]));
    for (int i = 0; i < BREAKDOWN_KINDS; i++)
        if (measures->breakdowns[i].count)
            json_object_set_new(totals, quantity_key(MERGE_ROWS, i),
                                breakdown_to_json(measures->breakdowns, i));
    for (size_t i = 0; i < measures->histograms.count; i++) {
        enum histogram_kind kind = measures->histograms.items[i].kind;
        json_object_set_new(totals, quantity_key(MERGE_BUCKETS, kind),
                            histograms_to_json(&measures->histograms, kind, true));
    }
    for (size_t i = 0; i < measures->events.count; i++)
        json_array_append_new(events, event_to_json(measures->events.items[i], start_ns));
    return json_pack("{sI so so so so}", "length", (json_int_t)length_ns, "totals", totals, "worst",
                     numbers_to_json(measures->worst_thread_ns, STALL_COUNT), "wall",
                     wall_to_json(&measures->wall), "events", events);
}

/* The measures borrow their names from `reading`. */
static inline void reading_from_json(const json_t *reading, uint64_t start_ns,
                                     struct measures *measures)
{
    const char *key;
    json_t *value;
    size_t i;

    json_object_foreach (json_at(reading, "totals"), key, value) {
        const struct quantity *row = quantity_find(key);
        if (row->merge == MERGE_SUM)
            measures->totals[row->index] += json_integer_value(value);
        else if (row->merge == MERGE_ROWS)
            breakdown_add_json(measures->breakdowns, row->index, value);
        else
            histograms_add_packed(&measures->histograms, row->index, value, NULL);
    }
    numbers_from_json(json_at(reading, "worst"), measures->worst_thread_ns, STALL_COUNT);
    wall_from_json(json_at(reading, "wall"), &measures->wall);
    json_array_foreach (json_at(reading, "events"), i, value)
        event_from_json(value, start_ns, measures);
}
