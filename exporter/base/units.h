/* Durations, sizes and counts as people write them. Parsers return -EINVAL or -ERANGE. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { UNITS_TEXT_SIZE = 24 };

/* A number and one of ns, us, ms, s, m or min, h and d: 1.5s. Several add up: 3 min 20 s. */
int units_parse_duration(const char *text, uint64_t *ret_ns);
/* Bytes, or a number and one of B, kB, MB, GB, TB, KiB, MiB, GiB and TiB; the B is optional. */
int units_parse_size(const char *text, uint64_t *ret_bytes);
/* Decimal digits and nothing else. */
int units_parse_count(const char *text, uint64_t *ret_count);

/* In the largest unit that is exact, so that the text parses back to the same value. */
void units_format_duration(char out[UNITS_TEXT_SIZE], uint64_t ns);
void units_format_size(char out[UNITS_TEXT_SIZE], uint64_t bytes);
