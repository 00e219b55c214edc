#include "exporter/base/json_split.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 4096, KEPT_CAPACITY = 64 << 10, STAND_IN_VALUES = 2 };

/* A split with no on_object() is of a part: it keeps only its frame. */
static bool is_of_a_part(const struct json_split *split)
{
    return !split->on_object;
}

static bool grow(struct json_piece *piece, size_t more)
{
    size_t capacity = piece->capacity ?: FIRST_CAPACITY;

    while (capacity < piece->size + more)
        capacity *= 2;
    char *grown = realloc(piece->text, capacity);
    if (grown) {
        piece->text = grown;
        piece->capacity = capacity;
    }
    return grown;
}

/* It runs for most bytes of a span, and as a call took a tenth of the time to read one. */
__attribute__((always_inline)) static inline int append(struct json_split *split, const char *data,
                                                        size_t size, size_t values)
{
    struct json_piece *piece = split->in_object ? &split->object : &split->frame;

    if (split->in_object && is_of_a_part(split))
        return 0;
    piece->values += values;
    piece->overflowed |=
        size > JSON_SPLIT_MAX_SIZE - piece->size ||
        piece->values > (is_of_a_part(split) ? JSON_PART_MAX_VALUES : JSON_SPLIT_MAX_VALUES);
    if (piece->overflowed)
        return 0;
    if (piece->size + size > piece->capacity && !grow(piece, size))
        return -ENOMEM;
    memcpy(piece->text + piece->size, data, size);
    piece->size += size;
    return 0;
}

static int parse(const struct json_piece *piece, json_t **ret_json)
{
    if (piece->overflowed || !piece->size)
        return piece->overflowed ? -EMSGSIZE : -EBADMSG;
    /* jansson calls most failed allocations bad syntax. Any string can hold \u0000. */
    errno = 0;
    *ret_json = json_loadb(piece->text, piece->size, JSON_ALLOW_NUL, NULL);
    return *ret_json ? 0 : errno == ENOMEM ? -ENOMEM : -EBADMSG;
}

static void clear(struct json_piece *piece, size_t kept_capacity)
{
    if (piece->capacity > kept_capacity) {
        free(piece->text);
        *piece = (struct json_piece){0};
    }
    *piece = (struct json_piece){.text = piece->text, .capacity = piece->capacity};
}

static int hand_over_object(struct json_split *split)
{
    json_auto_t *object = NULL;
    int result = parse(&split->object, &object);

    clear(&split->object, KEPT_CAPACITY);
    if (result != -ENOMEM)
        result = split->on_object(split->context, object);
    return result < 0 || split->object_depth == 0 ? result : append(split, "0", 1, 0);
}

/* With an object, so that no value of the text's own can pass for a stand-in. */
static int replace_object(struct json_split *split)
{
    char text[64];
    int size = snprintf(text, sizeof(text), "{\"from\":%zu,\"to\":%zu}", split->object_offset,
                        split->offset + 1);

    return append(split, text, size, STAND_IN_VALUES);
}

static int feed_string_byte(struct json_split *split, char byte)
{
    split->in_string = split->escaped || byte != '"';
    split->escaped = !split->escaped && byte == '\\';
    return append(split, &byte, 1, 0);
}

static int feed_byte(struct json_split *split, char byte)
{
    bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';

    if (split->depth == 0 && byte != '{')
        return isspace((unsigned char)byte) ? 0 : -EBADMSG;
    if (byte == '{' && !split->in_object && split->depth >= split->object_depth) {
        split->in_object = true;
        split->object_offset = split->offset;
        split->object_opened_at = split->depth;
    }
    split->in_string = byte == '"';
    split->depth += opens - closes;
    int result = append(split, &byte, 1, opens || byte == ',');
    if (result < 0 || !closes || !split->in_object || split->depth != split->object_opened_at)
        return result;
    split->in_object = false;
    return is_of_a_part(split) ? replace_object(split) : hand_over_object(split);
}

/* Most bytes are within strings, and change nothing. */
static size_t count_plain(const struct json_split *split, const char *data, size_t size)
{
    size_t count = 0;

    if (split->in_string && !split->escaped)
        while (count < size && data[count] != '"' && data[count] != '\\')
            count++;
    return count;
}

int json_split_feed(struct json_split *split, const char *data, size_t size)
{
    int result = 0;

    for (const char *end = data + size; data < end && result == 0 && !split->frame.overflowed;) {
        size_t plain = count_plain(split, data, end - data);

        result = plain              ? append(split, data, plain, 0)
                 : split->in_string ? feed_string_byte(split, *data)
                                    : feed_byte(split, *data);
        data += plain ?: 1;
        split->offset += plain ?: 1;
    }
    return result == 0 && split->frame.overflowed ? -EBADMSG : result;
}

bool json_split_is_cut(const struct json_split *split)
{
    return split->depth > 0;
}

json_t *json_split_frame(const struct json_split *split)
{
    json_t *frame = NULL;

    return parse(&split->frame, &frame) == 0 ? frame : NULL;
}

void json_split_done(struct json_split *split)
{
    clear(&split->object, 0);
    clear(&split->frame, 0);
}

static int load_frame(struct json_part part, size_t object_depth, json_t **ret_frame)
{
    __attribute__((cleanup(json_split_done))) struct json_split split = {.object_depth =
                                                                             object_depth};
    int result = json_split_feed(&split, part.text, part.size);

    if (split.frame.overflowed)
        return -EMSGSIZE;
    return result ?: parse(&split.frame, ret_frame);
}

int json_part_load(struct json_part part, json_t **ret_object)
{
    return load_frame(part, SIZE_MAX, ret_object);
}

int json_part_outline(struct json_part part, json_t **ret_outline)
{
    return load_frame(part, 1, ret_outline);
}

struct json_part json_part_at(struct json_part outlined, const json_t *stand_in)
{
    size_t from = json_integer_value(json_object_get(stand_in, "from"));
    size_t to = json_integer_value(json_object_get(stand_in, "to"));

    return (struct json_part){outlined.text + from, to - from};
}

const char *json_part_fault(int code)
{
    return code == -EMSGSIZE ? "JSON with too long a list or too large an item" : "not JSON";
}
