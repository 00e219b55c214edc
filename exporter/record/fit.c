#include "exporter/record/fit.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/text.h"
#include "exporter/model/window.h"

/* A detail is a count of events and of rows, and this many bytes of each stack for each. */
enum {
    MOST_DETAIL = WINDOW_MAX_EVENTS,
    STACK_BYTES_PER_DETAIL = 64,
    LOSS_BYTES_PER_DETAIL = 110,
    LEAST_DETAIL_FOR_TABLES = 4
};

struct ranked_event {
    struct span_event event;
    size_t rank; /* within its name */
    double weight;
};

/* What ended or hung a process explains more than any wait, and a sleep explains nothing. */
static double weight_of(const struct span_event *event)
{
    double seconds = event_seconds(event);

    if (text_ends_with(event->name, ".oom_kill") || text_starts_with(event->name, "runprobe.gpu."))
        return 3e12;
    if (text_ends_with(event->name, ".stuck"))
        return 2e12 + seconds;
    if (text_ends_with(event->name, ".exit") || text_starts_with(event->name, "runprobe.activity."))
        return 1e12;
    return text_ends_with(event->name, ".sleep") ? -1 / (1 + seconds) : seconds;
}

static int earlier_first(const void *left, const void *right)
{
    const struct span_event *a = left, *b = right;

    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns) ?: strcmp(a->name, b->name);
}

static int worse_first(const void *left, const void *right)
{
    const struct ranked_event *a = left, *b = right;

    return (a->rank > b->rank) - (a->rank < b->rank)
               ?: (a->weight < b->weight) - (a->weight > b->weight) ?: earlier_first(a, b);
}

size_t span_events_keep_worst(struct span_event *events, size_t count, size_t max)
{
    AUTO(free) struct ranked_event *ranked = count > max ? calloc(count, sizeof(*ranked)) : NULL;

    if (!ranked)
        return MIN(count, max);
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct ranked_event){events[i], .weight = weight_of(&events[i])};
    qsort(ranked, count, sizeof(*ranked), worse_first);
    for (size_t i = 0; i < count; i++)
        for (size_t worse = 0; worse < i; worse++)
            ranked[i].rank += strcmp(ranked[i].event.name, ranked[worse].event.name) == 0;
    qsort(ranked, count, sizeof(*ranked), worse_first);
    for (size_t i = 0; i < max; i++)
        events[i] = ranked[i].event;
    qsort(events, max, sizeof(*events), earlier_first);
    return max;
}

/* A stack starts at its innermost frame, so its start is the part to keep. */
static void cut_stacks(struct arena *arena, struct attrs *attrs, size_t size)
{
    for (struct attr *attr = attrs->items; attr < attrs->items + attrs->count; attr++) {
        const struct quantity *row = attr->type == ATTR_STRING ? quantity_find(attr->key) : NULL;
        char *cut;

        if (row && row->privacy == PRIVACY_STACKS && strlen(attr->string) >= size &&
            (cut = arena_alloc(arena, size))) {
            text_clean(cut, size, attr->string, SIZE_MAX);
            attr->string = cut;
        }
    }
}

/* A reader works out a cost's range again from the ticks. */
static bool is_range(const struct quantity *row)
{
    return row && row->merge == MERGE_SUM && row->index >= TOTAL_COST &&
           row->index < TOTAL_LOOP_CPU && (row->index - TOTAL_COST) % ESTIMATES != ESTIMATE_LIKELY;
}

/* False if nothing of it is left. */
static bool shorten(struct arena *arena, struct attr *attr, size_t detail)
{
    const struct quantity *row = quantity_find(attr->key);
    struct breakdown breakdowns[BREAKDOWN_KINDS] = {0};

    if (is_range(row))
        return detail >= SPAN_MAX_ROWS;
    if (!row || attr->type != ATTR_STRING)
        /* A probe's total that is absent was not measured, but a derived one was zero. */
        return !row || row->merge != MERGE_SUM || row->index < TOTAL_COUNT ||
               row->index == TOTAL_WALL_TICKS || attr->integer;
    if (row->merge == MERGE_WALL) {
        struct wall_rows rows = {0};
        bool is_loss = text_ends_with(attr->key, ".losses");
        wall_rows_add_text(&rows, attr->string);
        attr->string =
            wall_rows_text(arena, &rows, is_loss,
                           (is_loss ? LOSS_BYTES_PER_DETAIL : STACK_BYTES_PER_DETAIL) * detail);
        wall_rows_done(&rows);
    }
    if (row->merge == MERGE_ROWS && row->index != BREAKDOWN_SYSCALLS && detail < SPAN_MAX_ROWS) {
        json_auto_t *rows = json_loads(attr->string, 0, NULL);
        breakdown_add_json(breakdowns, row->index, rows);
        /* A single row would be only the rest. */
        attr->string = breakdown_text(arena, breakdowns, row->index, detail > 1 ? detail : 0);
        breakdowns_done(breakdowns);
    }
    return attr->string[0] && ((row->merge != MERGE_BUCKETS && row->merge != MERGE_RANKS) ||
                               detail >= LEAST_DETAIL_FOR_TABLES);
}

void span_fit(struct arena *arena, struct span *span, size_t max_bytes)
{
    struct attrs *attrs = &span->attrs;

    for (int with_cause = 0; with_cause <= 1 && span_size(span) > max_bytes; with_cause++)
        wall_rows_shrink_attrs(arena, attrs, with_cause, MAX_JSON_SIZE);
    for (size_t detail = MOST_DETAIL; detail > 0 && span_size(span) > max_bytes;) {
        size_t count = span->event_count;

        detail = detail * 3 / 4;
        span->event_count = span_events_keep_worst(span->events, count, detail);
        span->dropped_events = MIN(span->dropped_events + count - span->event_count, UINT32_MAX);
        for (size_t i = 0; i < span->event_count; i++)
            cut_stacks(arena, &span->events[i].attrs, STACK_BYTES_PER_DETAIL * detail);
        /* The least important come last. */
        for (size_t i = attrs->count; i-- > 0;) {
            struct attr *attr = &attrs->items[i];
            if (attr->type == ATTR_STRING && span_size(span) <= max_bytes)
                break;
            if (!shorten(arena, attr, detail))
                memmove(attr, attr + 1, (--attrs->count - i) * sizeof(*attr));
        }
    }
}

/* A range goes before any other. */
static struct attr *least_total(const struct attrs *attrs)
{
    struct attr *least = NULL;
    double least_amount = 0;

    for (struct attr *attr = attrs->items; attr < attrs->items + attrs->count; attr++) {
        const struct quantity *row = quantity_find(attr->key);
        double amount = attr->type == ATTR_DOUBLE ? attr->real : (double)attr->integer;

        amount = is_range(row) ? -1 / (1 + amount) : amount;
        if (row && row->merge == MERGE_SUM && (!least || amount <= least_amount)) {
            least = attr;
            least_amount = amount;
        }
    }
    return least;
}

void span_fit_attrs(struct arena *arena, struct span *span)
{
    /* Room for that attribute, and for what a trace's plan adds. */
    const size_t most = SPAN_MAX_ATTRS - 3;
    struct attrs *attrs = &span->attrs;
    struct attr *attr;

    if (attrs->count <= most)
        return;
    json_auto_t *more = json_object();
    while (attrs->count > most && (attr = least_total(attrs))) {
        if (!is_range(quantity_find(attr->key)))
            json_object_set_new(more, attr->key + strlen("runprobe."),
                                attr->type == ATTR_DOUBLE ? json_real(attr->real)
                                                          : json_integer(attr->integer));
        memmove(attr, attr + 1, (attrs->items + --attrs->count - attr) * sizeof(*attr));
    }
    AUTO(free) char *text = json_dumps(more, JSON_COMPACT | JSON_REAL_PRECISION(15));
    arena->failed |= !text;
    attrs_set_string(arena, attrs, "runprobe.more", json_object_size(more) ? text : NULL);
}
