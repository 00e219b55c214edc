#include "exporter/otlp/json_encode.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio_ext.h>
#include <string.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"
#include "exporter/otlp/number.h"

static void write_message(FILE *out, const ProtobufCMessage *message);

static void write_string(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '"' || *at == '\\')
            putc_unlocked('\\', out);
        if (*at < ' ')
            fprintf(out, "\\u%04x", *at);
        else
            putc_unlocked(*at, out);
    }
    putc_unlocked('"', out);
}

static void write_double(FILE *out, double value)
{
    if (isnan(value))
        fputs("\"NaN\"", out);
    else if (isinf(value))
        fputs(value > 0 ? "\"Infinity\"" : "\"-Infinity\"", out);
    else if (value == 0)
        fputs(signbit(value) ? "-0.0" : "0", out); /* parsers read -0 as the integer 0 */
    else
        fputs(number_text_of(value).text, out);
}

/* Every bytes field of ours is an id, which OTLP writes in hex rather than base64. */
static void write_id(FILE *out, const ProtobufCBinaryData *id)
{
    putc_unlocked('"', out);
    for (size_t i = 0; i < id->len; i++) {
        char digits[3];
        hex_encode(digits, &id->data[i], 1);
        fputs(digits, out);
    }
    putc_unlocked('"', out);
}

static void write_value(FILE *out, ProtobufCType type, const void *value)
{
    switch (type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        write_message(out, *(const ProtobufCMessage *const *)value);
        break;
    case PROTOBUF_C_TYPE_STRING:
        write_string(out, *(const char *const *)value);
        break;
    case PROTOBUF_C_TYPE_BYTES:
        write_id(out, value);
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        write_double(out, *(const double *)value);
        break;
    case PROTOBUF_C_TYPE_BOOL:
        fputs(*(const protobuf_c_boolean *)value ? "true" : "false", out);
        break;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        fprintf(out, "\"%" PRId64 "\"", *(const int64_t *)value);
        break;
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        fprintf(out, "\"%" PRIu64 "\"", *(const uint64_t *)value);
        break;
    case PROTOBUF_C_TYPE_UINT32:
        fprintf(out, "%" PRIu32, *(const uint32_t *)value);
        break;
    default: /* enums, which OTLP writes as numbers, and signed 32-bit types */
        fprintf(out, "%" PRId32, *(const int32_t *)value);
    }
}

static size_t size_of(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_MESSAGE:
    case PROTOBUF_C_TYPE_STRING:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_DOUBLE:
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

static bool is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    static const char zeros[sizeof(ProtobufCBinaryData)];
    const void *value = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;

    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)quantifier > 0;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(const uint32_t *)quantifier == field->id;
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return **(const char *const *)value;
    return memcmp(value, zeros, size_of(field->type)) != 0;
}

static void write_key(FILE *out, const char *snake_case)
{
    putc_unlocked('"', out);
    for (const char *at = snake_case; *at; at++)
        putc_unlocked(*at == '_' ? toupper((unsigned char)*++at) : *at, out);
    putc_unlocked('"', out);
    putc_unlocked(':', out);
}

static void write_array(FILE *out, const ProtobufCMessage *message,
                        const ProtobufCFieldDescriptor *field)
{
    const char *items = *(const char *const *)((const char *)message + field->offset);
    size_t count = *(const size_t *)((const char *)message + field->quantifier_offset);

    for (size_t i = 0; i < count; i++) {
        putc_unlocked(i ? ',' : '[', out);
        write_value(out, field->type, items + i * size_of(field->type));
    }
    putc_unlocked(']', out);
}

static void write_message(FILE *out, const ProtobufCMessage *message)
{
    bool is_first = true;

    putc_unlocked('{', out);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (!is_present(message, field))
            continue;
        if (!TAKE_OR(is_first, false))
            putc_unlocked(',', out);
        write_key(out, field->name);
        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            write_array(out, message, field);
        else
            write_value(out, field->type, (const char *)message + field->offset);
    }
    putc_unlocked('}', out);
}

int otlp_json_encode(const ProtobufCMessage *message, char **ret_line, size_t *ret_size)
{
    AUTO(free) char *line = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&line, &size);

    if (!out)
        return -ENOMEM;
    __fsetlocking(out, FSETLOCKING_BYCALLER);
    write_message(out, message);
    putc_unlocked('\n', out);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed || !line)
        return -ENOMEM;
    *ret_line = TAKE(line);
    *ret_size = size;
    return 0;
}
