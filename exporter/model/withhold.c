#include "exporter/model/withhold.h"

#include <string.h>

#include "exporter/base/text.h"

static bool is_withheld(const char *key, struct withheld withheld)
{
    if (strcmp(key, "dns.question.name") == 0)
        return withheld.dns_names;
    if (strcmp(key, "network.peer.address") == 0 || strcmp(key, "runprobe.peers") == 0 ||
        strcmp(key, "runprobe.pod.addresses") == 0)
        return withheld.addresses;
    return withheld.stacks && text_starts_with(key, "runprobe.stack.");
}

static struct attrs remaining(struct arena *arena, const struct attrs *attrs,
                              struct withheld withheld)
{
    struct attrs kept = {0};

    for (size_t i = 0; i < attrs->count; i++)
        if (!is_withheld(attrs->items[i].key, withheld) &&
            ARENA_APPEND(arena, kept.items, kept.count))
            kept.items[kept.count - 1] = attrs->items[i];
    return kept;
}

void span_withhold(struct arena *arena, struct span *span, struct withheld withheld)
{
    if (!withheld.dns_names && !withheld.addresses && !withheld.stacks)
        return;
    const struct span_event *events = TAKE(span->events);
    size_t count = TAKE_OR(span->event_count, 0);

    span->attrs = remaining(arena, &span->attrs, withheld);
    for (size_t i = 0; i < count && ARENA_APPEND(arena, span->events, span->event_count); i++) {
        span->events[i] = events[i];
        span->events[i].attrs = remaining(arena, &events[i].attrs, withheld);
    }
}
