#include "exporter/model/digest_fit.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/text.h"

/* Ids, times, tags and lengths; the span's figure includes its scope. */
enum { SPAN_BYTES = 110, EVENT_BYTES = 14, LINK_BYTES = 31 };

/* Tried in turn. A single row would be only the rest, so the last level has none. */
static const struct detail {
    size_t events, text_size, rows;
    bool histograms;
} details[] = {
    {16, 1024, 7, true}, {12, 512, 7, true}, {8, 384, 5, true},  {4, 256, 4, true},
    {3, 160, 3, true},   {3, 160, 3, false}, {2, 128, 2, false}, {1, 96, 2, false},
    {0, 0, 2, false},    {1, 96, 0, false},  {0, 0, 0, false},
};

static size_t attr_size(const struct attr *attr)
{
    size_t value = attr->type == ATTR_DOUBLE ? 8 : 1;

    if (attr->type == ATTR_STRING)
        value += strlen(attr->string);
    for (uint64_t rest = attr->type == ATTR_INT ? attr->integer : 0; rest > 127; rest >>= 7)
        value++;
    size_t size = strlen(attr->key) + value + 7;
    return size + (size > 127 ? 4 : 0);
}

static size_t attrs_size(const struct attrs *attrs)
{
    size_t size = 0;

    for (size_t i = 0; i < attrs->count; i++)
        size += attr_size(&attrs->items[i]);
    return size;
}

size_t span_size(const struct span *span)
{
    size_t size = SPAN_BYTES + strlen(span->name) + strlen(span->error ?: "") +
                  attrs_size(&span->resource) + attrs_size(&span->attrs);

    for (size_t i = 0; i < span->event_count; i++)
        size += EVENT_BYTES + strlen(span->events[i].name) + attrs_size(&span->events[i].attrs);
    for (size_t i = 0; i < span->link_count; i++)
        size += LINK_BYTES + attrs_size(&span->links[i].attrs);
    return size;
}

struct ranked_event {
    struct span_event event;
    size_t rank; /* within its name */
    double weight;
};

/* What ended or hung a process explains more than any wait, and a sleep explains nothing. */
static double weight_of(const struct span_event *event)
{
    double seconds = attrs_number(&event->attrs, "runprobe.duration_s", 0);

    if (text_ends_with(event->name, ".oom_kill"))
        return 3e12;
    if (text_ends_with(event->name, ".stuck"))
        return 2e12 + seconds;
    if (text_ends_with(event->name, ".exit"))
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

int breakdown_of_key(const char *key)
{
    static const char prefix[] = "runprobe.";

    if (!text_starts_with(key, prefix))
        return -1;
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++)
        if (strcmp(key + strlen(prefix), breakdown_infos[kind].name) == 0)
            return kind;
    return -1;
}

const char *breakdown_text(struct arena *arena, struct breakdown *breakdowns,
                           enum breakdown_kind kind, size_t max_rows)
{
    for (size_t rows = max_rows; rows > 0 && breakdowns[kind].count; rows--) {
        breakdown_rank(breakdowns, kind, rows);
        json_auto_t *json = breakdown_to_json(breakdowns, kind);
        AUTO(free) char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));

        arena->failed |= !text;
        if (text && strlen(text) <= ATTR_MAX_JSON_SIZE)
            return arena_text(arena, text);
    }
    return "";
}

/* Absent totals mean "not measured", but these are derived from totals. */
static bool is_needless_zero(const struct attr *attr)
{
    bool zero =
        attr->type == ATTR_DOUBLE ? attr->real == 0 : attr->type == ATTR_INT && attr->integer == 0;

    return zero && (text_starts_with(attr->key, "runprobe.stall.") ||
                    text_starts_with(attr->key, "runprobe.cost.") ||
                    text_starts_with(attr->key, "runprobe.loop."));
}

static void shed_attrs(struct arena *arena, struct attrs *attrs, struct breakdown *breakdowns,
                       const struct detail *detail)
{
    size_t kept = 0;

    for (size_t i = 0; i < attrs->count; i++) {
        struct attr attr = attrs->items[i];
        int kind = attr.type == ATTR_STRING ? breakdown_of_key(attr.key) : -1;

        if (kind >= 0 && breakdowns[kind].count > detail->rows)
            attr.string = breakdown_text(arena, breakdowns, kind, detail->rows);
        if ((kind >= 0 && !attr.string[0]) || is_needless_zero(&attr) ||
            (!detail->histograms && text_starts_with(attr.key, HISTOGRAM_PREFIX)))
            continue;
        attrs->items[kept++] = attr;
    }
    attrs->count = kept;
}

/* A stack starts at its innermost frame, so its start is the part to keep. */
static void cut_stacks(struct arena *arena, struct attrs *attrs, size_t text_size)
{
    for (size_t i = 0; i < attrs->count; i++) {
        struct attr *attr = &attrs->items[i];
        char *cut;

        if (attr->type != ATTR_STRING || !text_starts_with(attr->key, "runprobe.stack.") ||
            strlen(attr->string) < text_size || !(cut = arena_alloc(arena, text_size)))
            continue;
        text_clean(cut, text_size, attr->string, SIZE_MAX);
        attr->string = cut;
    }
}

/* Works on a copy, since a level may have room again for an event that the one before had not. */
static void shed_events(struct arena *arena, struct span *span, const struct span *whole,
                        const struct detail *detail)
{
    if (whole->event_count)
        memcpy(span->events, whole->events, whole->event_count * sizeof(*span->events));
    span->event_count = span_events_keep_worst(span->events, whole->event_count, detail->events);
    span->dropped_events =
        MIN((uint64_t)whole->dropped_events + whole->event_count - span->event_count, UINT32_MAX);
    for (size_t i = 0; i < span->event_count; i++)
        cut_stacks(arena, &span->events[i].attrs, detail->text_size);
}

static void read_breakdowns(const struct attrs *attrs, struct breakdown *breakdowns)
{
    for (size_t i = 0; i < attrs->count; i++) {
        const struct attr *attr = &attrs->items[i];
        int kind = attr->type == ATTR_STRING ? breakdown_of_key(attr->key) : -1;
        json_auto_t *rows = kind >= 0 ? json_loads(attr->string, 0, NULL) : NULL;

        if (rows)
            breakdown_add_json(breakdowns, kind, rows);
    }
}

void span_fit(struct arena *arena, struct span *span, size_t max_bytes)
{
    struct breakdown breakdowns[BREAKDOWN_KINDS] = {0};
    struct span whole = *span;
    size_t events_size = span->event_count * sizeof(*span->events);

    if (span_size(span) <= max_bytes || !(whole.events = arena_alloc(arena, events_size)))
        return;
    if (events_size)
        memcpy(whole.events, span->events, events_size);
    read_breakdowns(&span->attrs, breakdowns);
    for (size_t i = 0; i < ARRAY_SIZE(details) && span_size(span) > max_bytes; i++) {
        shed_attrs(arena, &span->attrs, breakdowns, &details[i]);
        shed_events(arena, span, &whole, &details[i]);
    }
    breakdowns_done(breakdowns);
}
