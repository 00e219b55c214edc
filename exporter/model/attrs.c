#include "exporter/model/attrs.h"

#include <string.h>

const struct attr *attrs_find(const struct attrs *attrs, const char *key)
{
    for (size_t i = 0; i < attrs->count; i++)
        if (strcmp(attrs->items[i].key, key) == 0)
            return &attrs->items[i];
    return NULL;
}

void attrs_set(struct arena *arena, struct attrs *attrs, const struct attr *attr)
{
    if (attr->type == ATTR_STRING && (!attr->string || !attr->string[0]))
        return;
    struct attr copy = *attr;
    copy.key = arena_text(arena, attr->key);
    if (attr->type == ATTR_STRING)
        copy.string = arena_text(arena, attr->string);

    struct attr *place = (struct attr *)attrs_find(attrs, copy.key);
    if (!place)
        place = ARENA_APPEND(arena, attrs->items, attrs->count);
    if (place)
        *place = copy;
}

void attrs_set_string(struct arena *arena, struct attrs *attrs, const char *key, const char *value)
{
    attrs_set(arena, attrs, &(struct attr){key, ATTR_STRING, .string = value});
}

void attrs_set_int(struct arena *arena, struct attrs *attrs, const char *key, int64_t value)
{
    attrs_set(arena, attrs, &(struct attr){key, ATTR_INT, .integer = value});
}

void attrs_set_double(struct arena *arena, struct attrs *attrs, const char *key, double value)
{
    attrs_set(arena, attrs, &(struct attr){key, ATTR_DOUBLE, .real = value});
}

void attrs_set_bool(struct arena *arena, struct attrs *attrs, const char *key, bool value)
{
    attrs_set(arena, attrs, &(struct attr){key, ATTR_BOOL, .boolean = value});
}

void attrs_set_all(struct arena *arena, struct attrs *attrs, const struct attrs *source)
{
    for (size_t i = 0; i < source->count; i++)
        attrs_set(arena, attrs, &source->items[i]);
}

static const struct attr *find_typed(const struct attrs *attrs, const char *key,
                                     enum attr_type type)
{
    const struct attr *attr = attrs_find(attrs, key);

    return attr && attr->type == type ? attr : NULL;
}

const char *attrs_string(const struct attrs *attrs, const char *key)
{
    const struct attr *attr = find_typed(attrs, key, ATTR_STRING);

    return attr ? attr->string : "";
}

double attrs_number(const struct attrs *attrs, const char *key, double otherwise)
{
    const struct attr *attr = attrs_find(attrs, key);

    if (attr && attr->type == ATTR_INT)
        return (double)attr->integer;
    return attr && attr->type == ATTR_DOUBLE ? attr->real : otherwise;
}

int64_t attrs_int(const struct attrs *attrs, const char *key, int64_t otherwise)
{
    const struct attr *attr = find_typed(attrs, key, ATTR_INT);

    return attr ? attr->integer : otherwise;
}

bool attrs_bool(const struct attrs *attrs, const char *key)
{
    const struct attr *attr = find_typed(attrs, key, ATTR_BOOL);

    return attr && attr->boolean;
}
