/*
 * Cuts JSON into objects for jansson, which can only read a whole one and takes up to 80 times its
 * size. Memory is then bounded by one pod or span, however many a server sends.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* jansson takes up to 250 bytes a value, so bytes alone would not bound a tree. */
enum {
    JSON_SPLIT_MAX_SIZE = 2 << 20,
    JSON_SPLIT_MAX_VALUES = 32768,
    JSON_PART_MAX_VALUES = 131072,
};

struct json_piece {
    char *text;
    size_t size, capacity, values;
    bool overflowed;
};

/* For a stream. Starts with the first three fields set, and the rest zero. */
struct json_split {
    size_t object_depth; /* 0 for a row of objects, 2 for those in {"items": [...]} */
    /* `object` is NULL for one that is malformed or past a limit. An error ends the stream. */
    int (*on_object)(void *context, const json_t *object);
    void *context;

    size_t offset, depth, object_offset, object_opened_at;
    bool in_object, in_string, escaped;
    struct json_piece object, frame;
};

/* Returns on_object's error, -ENOMEM, or -EBADMSG for text that is not JSON of that shape. */
int json_split_feed(struct json_split *split, const char *data, size_t size);
/* True if the stream stopped inside a value. */
bool json_split_is_cut(const struct json_split *split);
/* What stood around the objects, each of which is now 0; NULL if that is not whole JSON. */
json_t *json_split_frame(const struct json_split *split);
void json_split_done(struct json_split *split);

/* One object of a text that is in memory. */
struct json_part {
    const char *text;
    size_t size;
};

/* These two fail with -EBADMSG, -EMSGSIZE or -ENOMEM. */
int json_part_load(struct json_part part, json_t **ret_object);
/* Leaves the objects within it unread. Each has a stand-in for json_part_at(). */
int json_part_outline(struct json_part part, json_t **ret_outline);
struct json_part json_part_at(struct json_part outlined, const json_t *stand_in);
/* Completes "the text is ...", for -EBADMSG and -EMSGSIZE. */
const char *json_part_fault(int code);
