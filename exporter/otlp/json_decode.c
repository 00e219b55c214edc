#include "exporter/otlp/json_decode.h"

#include <jansson.h>
#include <openssl/evp.h>
#include <string.h>

#include "exporter/base/json_split.h"
#include "exporter/base/text.h"

/* A fault sticks, like the arena's, so that each step can read on without a check. */
struct decoder {
    struct arena *arena; /* of the resource or the span that is being read */
    span_visitor visitor;
    void *context;
    const char *bad_field;
    int fault, visitor_result;
};

static void refuse(struct decoder *decoder, const char *field)
{
    if (!decoder->bad_field)
        decoder->bad_field = field;
}

static bool failed(const struct decoder *decoder)
{
    return decoder->bad_field || decoder->fault || decoder->visitor_result ||
           decoder->arena->failed;
}

/* NULL for a field that is absent or null, which both mean its default. */
static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

static json_t *typed(struct decoder *decoder, const json_t *object, const char *key, json_type type)
{
    json_t *value = member(object, key);

    if (!value || json_typeof(value) == type)
        return value;
    refuse(decoder, key);
    return NULL;
}

static json_t *objects(struct decoder *decoder, const json_t *object, const char *key)
{
    json_t *array = typed(decoder, object, key, JSON_ARRAY);

    for (size_t i = 0; i < json_array_size(array); i++)
        if (!json_is_object(json_array_get(array, i)))
            refuse(decoder, key);
    return failed(decoder) ? NULL : array;
}

static const char *read_string(struct decoder *decoder, const json_t *object, const char *key)
{
    const char *text = json_string_value(typed(decoder, object, key, JSON_STRING));

    return text ? text : "";
}

static bool is_digits(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")];
}

static uint64_t read_unsigned(struct decoder *decoder, const json_t *object, const char *key,
                              uint64_t max)
{
    const json_t *value = member(object, key);
    const char *text = json_string_value(value);

    if (!value)
        return 0;
    errno = 0;
    uint64_t number = text ? strtoull(text, NULL, 10) : (uint64_t)json_integer_value(value);
    bool sound = text ? is_digits(text) && errno == 0
                      : json_is_integer(value) && json_integer_value(value) >= 0;
    if (!sound || number > max)
        refuse(decoder, key);
    return number;
}

static bool parse_signed(const json_t *value, int64_t *ret_number)
{
    const char *text = json_string_value(value);

    errno = 0;
    *ret_number = text ? strtoll(text, NULL, 10) : json_integer_value(value);
    return text ? is_digits(text + (text[0] == '-')) && errno == 0 : json_is_integer(value);
}

/* As a string it may also be NaN, Infinity or -Infinity. */
static bool parse_double(const json_t *value, double *ret_number)
{
    const char *text = json_string_value(value);
    char *end = NULL;

    *ret_number = text ? strtod(text, &end) : json_number_value(value);
    return text ? end != text && !*end : json_is_number(value);
}

/* Tempo writes ids in base64, as plain protobuf JSON does. Ids are at most 16 bytes. */
static bool parse_base64(uint8_t *out, size_t size, const char *text)
{
    unsigned char padded[25] = "AAAAAAAAAAAAAAAAAAAAAAAA", bytes[18];
    size_t digits = strcspn(text, "="), padding = strspn(text + digits, "=");

    if (digits != (size * 4 + 2) / 3 || padding > 2 || text[digits + padding])
        return false;
    for (size_t i = 0; i < digits; i++)
        padded[i] = text[i] == '-' ? '+' : text[i] == '_' ? '/' : text[i];
    if (EVP_DecodeBlock(bytes, padded, sizeof(padded) - 1) != sizeof(bytes))
        return false;
    memcpy(out, bytes, size);
    return true;
}

static void read_id(struct decoder *decoder, const json_t *object, const char *key, uint8_t *out,
                    size_t size)
{
    const char *text = read_string(decoder, object, key);

    if (!hex_decode(out, size, text) && !parse_base64(out, size, text))
        refuse(decoder, key);
}

/* False for a value that has no place in the model: an array, a map, bytes or nothing. */
static bool read_value(struct decoder *decoder, const json_t *any, struct attr *attr)
{
    const json_t *integer = member(any, "intValue"), *real = member(any, "doubleValue");
    const json_t *boolean = member(any, "boolValue");
    bool sound = true;

    if (integer) {
        attr->type = ATTR_INT;
        sound = parse_signed(integer, &attr->integer);
    } else if (real) {
        attr->type = ATTR_DOUBLE;
        sound = parse_double(real, &attr->real);
    } else if (boolean) {
        attr->type = ATTR_BOOL;
        attr->boolean = json_is_true(boolean);
        sound = json_is_boolean(boolean);
    } else {
        attr->type = ATTR_STRING;
        attr->string = read_string(decoder, any, "stringValue");
        return attr->string[0];
    }
    if (!sound)
        refuse(decoder, "value");
    return sound;
}

static struct attrs read_attrs(struct decoder *decoder, const json_t *object)
{
    const json_t *array = objects(decoder, object, "attributes");
    struct attrs attrs = {0};

    if (json_array_size(array) > OTLP_JSON_MAX_ATTRS)
        refuse(decoder, "attributes");
    for (size_t i = 0; i < json_array_size(array) && !failed(decoder); i++) {
        const json_t *pair = json_array_get(array, i);
        struct attr attr = {.key = read_string(decoder, pair, "key")};
        if (read_value(decoder, typed(decoder, pair, "value", JSON_OBJECT), &attr))
            attrs_set(decoder->arena, &attrs, &attr);
    }
    return attrs;
}

static void read_events(struct decoder *decoder, const json_t *array, struct span *span)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *object = json_array_get(array, i);
        struct span_event *event = ARENA_APPEND(decoder->arena, span->events, span->event_count);
        if (!event)
            return;
        event->name = arena_text(decoder->arena, read_string(decoder, object, "name"));
        event->time_ns = read_unsigned(decoder, object, "timeUnixNano", UINT64_MAX);
        event->attrs = read_attrs(decoder, object);
    }
}

static void read_links(struct decoder *decoder, const json_t *array, struct span *span)
{
    for (size_t i = 0; i < json_array_size(array) && !failed(decoder); i++) {
        const json_t *object = json_array_get(array, i);
        struct span_link *link = ARENA_APPEND(decoder->arena, span->links, span->link_count);
        if (!link)
            return;
        read_id(decoder, object, "traceId", link->trace_id.bytes, sizeof(link->trace_id));
        read_id(decoder, object, "spanId", link->span_id.bytes, sizeof(link->span_id));
        link->attrs = read_attrs(decoder, object);
    }
}

static const char *read_error(struct decoder *decoder, const json_t *status)
{
    enum { STATUS_CODE_ERROR = 2 };
    const json_t *code = member(status, "code");
    const char *name = json_string_value(code);

    if (name ? strcmp(name, "STATUS_CODE_ERROR") != 0
             : json_integer_value(code) != STATUS_CODE_ERROR)
        return NULL;
    return arena_text(decoder->arena, read_string(decoder, status, "message"));
}

static void read_span(struct decoder *decoder, const json_t *object, struct span *span)
{
    read_id(decoder, object, "traceId", span->trace_id.bytes, sizeof(span->trace_id));
    read_id(decoder, object, "spanId", span->span_id.bytes, sizeof(span->span_id));
    span->name = arena_text(decoder->arena, read_string(decoder, object, "name"));
    span->start_ns = read_unsigned(decoder, object, "startTimeUnixNano", UINT64_MAX);
    span->end_ns = read_unsigned(decoder, object, "endTimeUnixNano", UINT64_MAX);
    span->attrs = read_attrs(decoder, object);
    read_events(decoder, objects(decoder, object, "events"), span);
    span->dropped_events = read_unsigned(decoder, object, "droppedEventsCount", UINT32_MAX);
    read_links(decoder, objects(decoder, object, "links"), span);
    span->error = read_error(decoder, typed(decoder, object, "status", JSON_OBJECT));
}

/* NULL after a fault. `how` is json_part_load() or json_part_outline(). */
static json_t *parse(struct decoder *decoder, struct json_part part,
                     int (*how)(struct json_part, json_t **))
{
    json_t *json = NULL;

    if (!failed(decoder))
        decoder->fault = how(part, &json);
    return json;
}

static void release_arena(struct decoder *decoder, struct arena *outer)
{
    outer->failed |= decoder->arena->failed;
    arena_done(decoder->arena);
    decoder->arena = outer;
}

static void visit_span(struct decoder *decoder, struct json_part part, struct attrs resource)
{
    json_auto_t *object = parse(decoder, part, json_part_load);
    struct arena arena = {0}, *outer = TAKE_OR(decoder->arena, &arena);
    struct span span = {.resource = resource};

    if (object)
        read_span(decoder, object, &span);
    if (!failed(decoder))
        decoder->visitor_result = decoder->visitor(decoder->context, &span);
    release_arena(decoder, outer);
}

static void visit_scope(struct decoder *decoder, struct json_part part, struct attrs resource)
{
    json_auto_t *scope = parse(decoder, part, json_part_outline);
    const json_t *spans = objects(decoder, scope, "spans");

    for (size_t i = 0; i < json_array_size(spans) && !failed(decoder); i++)
        visit_span(decoder, json_part_at(part, json_array_get(spans, i)), resource);
}

static void visit_group(struct decoder *decoder, struct json_part part)
{
    json_auto_t *group = parse(decoder, part, json_part_outline);
    const json_t *stand_in = typed(decoder, group, "resource", JSON_OBJECT);
    json_auto_t *object =
        stand_in ? parse(decoder, json_part_at(part, stand_in), json_part_load) : NULL;
    struct arena arena = {0}, *outer = TAKE_OR(decoder->arena, &arena);
    struct attrs resource = read_attrs(decoder, object);
    const json_t *scopes = objects(decoder, group, "scopeSpans");

    for (size_t i = 0; i < json_array_size(scopes) && !failed(decoder); i++)
        visit_scope(decoder, json_part_at(part, json_array_get(scopes, i)), resource);
    release_arena(decoder, outer);
}

/* Jaeger wraps the request in "result". Tempo wraps it in "trace", or calls its list "batches". */
static void visit_document(struct decoder *decoder, struct json_part part)
{
    json_auto_t *request = parse(decoder, part, json_part_outline);
    const json_t *wrapped = typed(decoder, request, "result", JSON_OBJECT)
                                ?: typed(decoder, request, "trace", JSON_OBJECT);

    if (wrapped) {
        part = json_part_at(part, wrapped);
        json_decref(request);
        request = parse(decoder, part, json_part_outline);
    }
    const json_t *groups =
        objects(decoder, request, member(request, "batches") ? "batches" : "resourceSpans");
    for (size_t i = 0; i < json_array_size(groups) && !failed(decoder); i++)
        visit_group(decoder, json_part_at(part, json_array_get(groups, i)));
}

int otlp_json_decode_spans(const char *text, size_t size, span_visitor visitor, void *context,
                           struct error *error)
{
    AUTO_ARENA arena = {0};
    struct decoder decoder = {&arena, visitor, .context = context};

    if (size > OTLP_JSON_MAX_BYTES)
        return error_set(error, -EMSGSIZE, "over %d MiB", OTLP_JSON_MAX_BYTES >> 20);
    visit_document(&decoder, (struct json_part){text, size});
    if (decoder.fault == -ENOMEM || arena.failed)
        return error_no_memory(error);
    if (decoder.fault)
        return error_set(error, decoder.fault, "%s", json_part_fault(decoder.fault));
    if (decoder.bad_field)
        return error_set(error, -EBADMSG, "not OTLP/JSON: bad \"%s\"", decoder.bad_field);
    return decoder.visitor_result;
}
