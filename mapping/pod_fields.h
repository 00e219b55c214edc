/* Lookups in a Pod object. Each takes NULL and values of the wrong type. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The value at a path of keys, or NULL. */
#define FIELD(object, ...) field_at(object, (const char *const[]){__VA_ARGS__, NULL})
/* The same as a string, or "". */
#define FIELD_TEXT(object, ...) field_text(FIELD(object, __VA_ARGS__))

const json_t *field_at(const json_t *object, const char *const *keys);
const char *field_text(const json_t *value);
/* An RFC 3339 time since the Unix epoch, or 0. */
uint64_t field_time_ns(const json_t *value);
/* The first object in `array` whose `key` is `text`, or NULL. */
const json_t *field_find(const json_t *array, const char *key, const char *text);
/* Decimal digits that fit an int, or -1. */
int field_number(const char *text);

/* A label or else an annotation, or "". `key` may be NULL. */
const char *pod_tag(const json_t *pod, const char *key);
/* The first literal value that a container gives the variable, or "". */
const char *pod_variable(const json_t *pod, const char *name);
