#include "exporter/model/probe_event.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"

static void add_field(struct probe_event *event, struct attr field)
{
    if (event->field_count < EVENT_MAX_FIELDS)
        event->fields[event->field_count++] = field;
}

void probe_event_set_string(struct probe_event *event, const char *key, const char *value)
{
    char *text = event->text + event->text_size;

    if (event->text_size == EVENT_TEXT_SIZE)
        return;
    text_clean(text, EVENT_TEXT_SIZE - event->text_size, value, SIZE_MAX);
    add_field(event, (struct attr){key, ATTR_STRING, .integer = (int64_t)event->text_size});
    event->text_size += strlen(text) + 1;
}

void probe_event_set_int(struct probe_event *event, const char *key, int64_t value)
{
    add_field(event, (struct attr){key, ATTR_INT, .integer = value});
}

void probe_event_set_seconds(struct probe_event *event, const char *key, uint64_t ns)
{
    add_field(event, (struct attr){key, ATTR_DOUBLE, .real = seconds_of(ns)});
}

void probe_event_set_bool(struct probe_event *event, const char *key, bool value)
{
    add_field(event, (struct attr){key, ATTR_BOOL, .boolean = value});
}

void probe_event_copy_fields(const struct probe_event *event, struct arena *arena,
                             struct attrs *attrs)
{
    if (event->duration_ns)
        attrs_set_double(arena, attrs, "runprobe.duration_s", seconds_of(event->duration_ns));
    for (size_t i = 0; i < event->field_count; i++) {
        struct attr field = event->fields[i];
        if (field.type == ATTR_STRING)
            field.string = event->text + field.integer;
        attrs_set(arena, attrs, &field);
    }
}

/* Of two that are as bad, the earlier is kept. */
static bool outranks(const struct probe_event *a, const struct probe_event *b)
{
    return a->severity != b->severity ? a->severity > b->severity : a->end_ns < b->end_ns;
}

/* How many kept events of its name it does not outrank, itself left out. */
static size_t rank_of(const struct event_list *list, const struct probe_event *event)
{
    size_t rank = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct probe_event *other = list->items[i];
        rank += other != event && strcmp(other->name, event->name) == 0 && !outranks(event, other);
    }
    return rank;
}

bool event_list_wants(const struct event_list *list, const struct probe_event *event)
{
    return rank_of(list, event) < EVENTS_KEPT_PER_NAME;
}

/* Drops the lowest-ranked event, unless it ranks above `least_rank`. */
static void drop_lowest(struct event_list *list, size_t least_rank)
{
    size_t lowest = list->count;

    for (size_t i = 0; i < list->count; i++) {
        size_t rank = rank_of(list, list->items[i]);
        if (rank >= least_rank) {
            least_rank = rank;
            lowest = i;
        }
    }
    if (lowest == list->count)
        return;
    free(list->items[lowest]);
    list->items[lowest] = list->items[--list->count];
    list->left_out++;
}

void event_list_add(struct event_list *list, const struct probe_event *event)
{
    size_t size = offsetof(struct probe_event, text) + event->text_size;
    AUTO(free) struct probe_event *copy = event_list_wants(list, event) ? malloc(size) : NULL;
    struct probe_event **items =
        copy ? reallocarray(list->items, list->count + 1, sizeof(struct probe_event *)) : NULL;

    if (!items) {
        list->left_out++;
        return;
    }
    memcpy(copy, event, size);
    list->items = items;
    items[list->count++] = TAKE(copy);
    drop_lowest(list, EVENTS_KEPT_PER_NAME);
}

static int earlier_first(const void *a, const void *b)
{
    const struct probe_event *left = *(struct probe_event *const *)a,
                             *right = *(struct probe_event *const *)b;

    return (left->end_ns > right->end_ns) - (left->end_ns < right->end_ns);
}

void event_list_trim(struct event_list *list, size_t max)
{
    while (list->count > max)
        drop_lowest(list, 0);
    if (list->count > 1)
        qsort(list->items, list->count, sizeof(struct probe_event *), earlier_first);
}

void event_list_done(struct event_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct event_list){0};
}
