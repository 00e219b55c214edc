/* Makes untrusted bytes safe to export and to print. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/*
 * Copies `source` up to its first NUL or `source_size` bytes, as valid UTF-8 that is cut between
 * characters. Invalid bytes, control characters and direction overrides each become `?`.
 */
void text_clean(char *out, size_t out_size, const char *source, size_t source_size);

/* text_clean() from a C string, or NULL, into an array. */
#define TEXT_COPY(array, source) text_clean(array, sizeof(array), source, SIZE_MAX)

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* `out` takes 2 * size + 1 bytes, in lower case. */
void hex_encode(char *out, const uint8_t *bytes, size_t size);
/* True if `text` is exactly 2 * size hex digits, in either case. */
bool hex_decode(uint8_t *out, size_t size, const char *text);

/* Into an array, cut to fit. The second appends. */
#define SAY(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)
#define SAY_MORE(field, ...)                                                                       \
    snprintf((field) + strlen(field), sizeof(field) - strlen(field), __VA_ARGS__)
