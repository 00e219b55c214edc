/* Reads single OTEL_* variables by the specification's rules: a bad value warns, and is unset. */
#pragma once

#include <stdint.h>

#include "exporter/base/arena.h"

enum { ENV_MAX_PAIRS = 128 };

/* NULL when unset or empty. */
const char *env_text(const char *name);
bool env_flag(const char *name);
/* A whole number from `least` to 2^31 - 1. */
uint64_t env_number(const char *name, uint64_t least, uint64_t otherwise);
/* An index into `choices`, which ends with NULL. */
int env_choice(const char *name, const char *const *choices, int otherwise);

#define ENV_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A copy of `size` bytes without the spaces around them. NULL leaves a failure in the arena. */
char *env_trimmed(struct arena *arena, const char *text, size_t size);

struct env_pair {
    char *key, *value;
};

/* Splits and percent-decodes `k=v,k=v`. Returns 0, or the number of the first bad entry. */
size_t env_parse_pairs(struct arena *arena, const char *text, struct env_pair **ret_pairs,
                       size_t *ret_count);
