#include "exporter/model/withhold.h"

#include "exporter/base/log.h"
#include "exporter/model/steps.h"
#include "exporter/model/wall_rows.h"

static struct attrs remaining(struct arena *arena, const struct attrs *attrs, enum privacy allowed)
{
    struct attrs kept = {0};

    for (size_t i = 0; i < attrs->count; i++) {
        const struct quantity *row = quantity_find(attrs->items[i].key);
        struct attr attr = attrs->items[i];

        if (row && (row->merge == MERGE_WALL || row->merge == MERGE_STANDS) &&
            attr.type == ATTR_STRING)
            attr.string = wall_rows_withhold(arena, attr.string, allowed);
        if (row && row->merge == MERGE_LOOPS && attr.type == ATTR_STRING &&
            !(allowed & PRIVACY_STACKS))
            attr.string = python_loops_withhold(arena, attr.string);
        if (!row)
            log_debug("%s has no privacy class, and is withheld", attr.key);
        else if (row->privacy & allowed && ARENA_APPEND(arena, kept.items, kept.count))
            kept.items[kept.count - 1] = attr;
    }
    return kept;
}

void span_withhold(struct arena *arena, struct span *span, enum privacy allowed)
{
    const struct span_event *events = TAKE(span->events);
    size_t count = TAKE_OR(span->event_count, 0);

    span->attrs = remaining(arena, &span->attrs, allowed);
    for (size_t i = 0; i < count && ARENA_APPEND(arena, span->events, span->event_count); i++) {
        span->events[i] = events[i];
        span->events[i].attrs = remaining(arena, &events[i].attrs, allowed);
    }
}
