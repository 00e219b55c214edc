#include "mapping/json_split.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 4096, KEPT_CAPACITY = 64 << 10 };

static int append(struct json_piece *piece, char byte)
{
    piece->overflowed |=
        piece->size == JSON_SPLIT_MAX_SIZE || piece->values > JSON_SPLIT_MAX_VALUES;
    if (piece->overflowed)
        return 0;
    if (piece->size == piece->capacity) {
        size_t capacity = piece->capacity ? 2 * piece->capacity : FIRST_CAPACITY;
        char *grown = realloc(piece->text, capacity);
        if (!grown)
            return -ENOMEM;
        piece->text = grown;
        piece->capacity = capacity;
    }
    piece->text[piece->size++] = byte;
    return 0;
}

/* A pod can have \u0000 in any of its strings. */
static json_t *parse(const struct json_piece *piece)
{
    if (piece->overflowed || !piece->size)
        return NULL;
    return json_loadb(piece->text, piece->size, JSON_ALLOW_NUL, NULL);
}

static void clear(struct json_piece *piece, size_t kept_capacity)
{
    if (piece->capacity > kept_capacity) {
        free(piece->text);
        *piece = (struct json_piece){0};
    }
    *piece = (struct json_piece){.text = piece->text, .capacity = piece->capacity};
}

static int end_object(struct json_split *split)
{
    json_t *object = parse(&split->object);

    split->in_object = false;
    clear(&split->object, KEPT_CAPACITY);
    int result = split->on_object(split->context, object);
    json_decref(object);
    return result < 0 || split->object_depth == 0 ? result : append(&split->frame, '0');
}

static struct json_piece *current_piece(struct json_split *split)
{
    return split->in_object ? &split->object : &split->frame;
}

static int feed_string_byte(struct json_split *split, char byte)
{
    split->in_string = split->escaped || byte != '"';
    split->escaped = !split->escaped && byte == '\\';
    return append(current_piece(split), byte);
}

static int feed_byte(struct json_split *split, char byte)
{
    bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';

    if (split->depth == 0 && byte != '{')
        return isspace((unsigned char)byte) ? 0 : -EBADMSG;
    split->in_object |= byte == '{' && split->depth == split->object_depth;
    split->in_string = byte == '"';
    split->depth += opens - closes;
    current_piece(split)->values += opens || byte == ',';
    int result = append(current_piece(split), byte);
    if (result == 0 && closes && split->in_object && split->depth == split->object_depth)
        return end_object(split);
    return result;
}

int json_split_feed(struct json_split *split, const char *data, size_t size)
{
    int result = 0;

    for (size_t i = 0; i < size && result == 0; i++)
        result = split->in_string ? feed_string_byte(split, data[i]) : feed_byte(split, data[i]);
    return result == 0 && split->frame.overflowed ? -EBADMSG : result;
}

bool json_split_is_cut(const struct json_split *split)
{
    return split->depth > 0;
}

json_t *json_split_frame(const struct json_split *split)
{
    return parse(&split->frame);
}

void json_split_done(struct json_split *split)
{
    clear(&split->object, 0);
    clear(&split->frame, 0);
}
