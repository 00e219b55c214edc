#include "exporter/model/span.h"

/* Ids, times, tags and lengths; the span's figure includes its scope. */
enum { SPAN_BYTES = 110, EVENT_BYTES = 14, LINK_BYTES = 31 };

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
