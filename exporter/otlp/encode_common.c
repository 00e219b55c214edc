#include "exporter/otlp/encode_common.h"

void *encode_message(struct arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_alloc(arena, descriptor->sizeof_message);

    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}

char *encode_text(struct arena *arena, const char *text)
{
    return (char *)arena_text(arena, text ? text : "");
}

static char *cut_to_characters(char *text, uint64_t max_length)
{
    for (char *at = text; *at; at++) {
        bool starts_character = (*at & 0xc0) != 0x80;
        if (starts_character && max_length-- == 0) {
            *at = '\0';
            break;
        }
    }
    return text;
}

static Otlp__AnyValue *encode_value(struct arena *arena, const struct attr *attr,
                                    uint64_t max_length)
{
    Otlp__AnyValue *value = encode_message(arena, &otlp__any_value__descriptor);

    if (!value)
        return NULL;
    switch (attr->type) {
    case ATTR_STRING:
        value->value_case = OTLP__ANY_VALUE__VALUE_STRING_VALUE;
        value->string_value = cut_to_characters(encode_text(arena, attr->string), max_length);
        break;
    case ATTR_INT:
        value->value_case = OTLP__ANY_VALUE__VALUE_INT_VALUE;
        value->int_value = attr->integer;
        break;
    case ATTR_DOUBLE:
        value->value_case = OTLP__ANY_VALUE__VALUE_DOUBLE_VALUE;
        value->double_value = attr->real;
        break;
    case ATTR_BOOL:
        value->value_case = OTLP__ANY_VALUE__VALUE_BOOL_VALUE;
        value->bool_value = attr->boolean;
        break;
    }
    return value;
}

uint32_t encode_attrs(struct arena *arena, const struct attrs *attrs, uint64_t max_count,
                      uint64_t max_length, Otlp__KeyValue ***ret_items, size_t *ret_count)
{
    size_t count = attrs->count < max_count ? attrs->count : max_count;
    Otlp__KeyValue **items = arena_alloc(arena, count * sizeof(void *));

    for (size_t i = 0; items && i < count; i++) {
        items[i] = encode_message(arena, &otlp__key_value__descriptor);
        if (!items[i])
            return 0;
        items[i]->key = encode_text(arena, attrs->items[i].key);
        items[i]->value = encode_value(arena, &attrs->items[i], max_length);
    }
    *ret_items = items;
    *ret_count = count;
    return attrs->count - count;
}

Otlp__Resource *encode_resource(struct arena *arena, const struct attrs *attrs)
{
    Otlp__Resource *resource = encode_message(arena, &otlp__resource__descriptor);

    if (resource)
        encode_attrs(arena, attrs, ENCODE_NO_LIMIT, ENCODE_NO_LIMIT, &resource->attributes,
                     &resource->n_attributes);
    return resource;
}

Otlp__InstrumentationScope *encode_scope(struct arena *arena)
{
    Otlp__InstrumentationScope *scope =
        encode_message(arena, &otlp__instrumentation_scope__descriptor);

    if (scope) {
        scope->name = "runprobe";
        scope->version = RUNPROBE_VERSION;
    }
    return scope;
}
