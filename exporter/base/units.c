#include "exporter/base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"

#define DIGITS "0123456789"

enum { MAX_DECIMALS = 9 };

struct unit {
    const char *name;
    uint64_t factor;
};

/* Each list starts with the units that are printed, largest first, and ends with no name. */
static const struct unit duration_units[] = {
    {"d", 86400 * NS_PER_S},
    {"h", 3600 * NS_PER_S},
    {"m", 60 * NS_PER_S},
    {"s", NS_PER_S},
    {"ms", NS_PER_MS},
    {"us", NS_PER_US},
    {"ns", 1},
    {"µs", NS_PER_US},
    {"min", 60 * NS_PER_S},
    {0},
};

static const struct unit size_units[] = {
    {"TiB", 1ULL << 40},
    {"GiB", 1ULL << 30},
    {"MiB", 1 << 20},
    {"KiB", 1 << 10},
    {"B", 1},
    {"Ti", 1ULL << 40},
    {"Gi", 1ULL << 30},
    {"Mi", 1 << 20},
    {"Ki", 1 << 10},
    {"", 1},
    {"TB", 1000000000000},
    {"GB", 1000000000},
    {"MB", 1000000},
    {"kB", 1000},
    {"KB", 1000},
    {"T", 1000000000000},
    {"G", 1000000000},
    {"M", 1000000},
    {"k", 1000},
    {"K", 1000},
    {0},
};

static const struct unit *find_unit(const struct unit *units, const char *name, size_t length)
{
    for (; units->name; units++)
        if (strlen(units->name) == length && strncmp(units->name, name, length) == 0)
            return units;
    return NULL;
}

static bool sum_digits(const char *digits, size_t count, uint64_t *ret_value)
{
    uint64_t value = 0;

    for (size_t i = 0; i < count; i++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digits[i] - '0', &value))
            return false;
    *ret_value = value;
    return true;
}

static uint64_t scale_decimals(const char *digits, size_t count, uint64_t factor)
{
    uint64_t value = 0;

    while (count--)
        value = (value + (digits[count] - '0') * factor) / 10;
    return value;
}

/* Adds one number and its unit to `total`, and moves `text` past them. */
static int add_term(const char **text, const struct unit *units, uint64_t *total)
{
    const char *start = *text;
    size_t digits = strspn(start, DIGITS);
    bool has_point = start[digits] == '.';
    const char *decimals = start + digits + has_point;
    size_t decimal_count = strspn(decimals, DIGITS);
    const char *name = decimals + decimal_count;
    uint64_t value;

    name += name[0] == ' ' && name[1];
    size_t name_length = strcspn(name, DIGITS " ");
    const struct unit *unit = find_unit(units, name, name_length);
    if (!digits || !unit || (has_point && (!decimal_count || unit->factor == 1)) ||
        decimal_count > MAX_DECIMALS)
        return -EINVAL;
    if (!sum_digits(start, digits, &value) || __builtin_mul_overflow(value, unit->factor, &value) ||
        __builtin_add_overflow(value, scale_decimals(decimals, decimal_count, unit->factor),
                               &value) ||
        __builtin_add_overflow(*total, value, total))
        return -ERANGE;
    *text = name + name_length;
    return 0;
}

int units_parse_duration(const char *text, uint64_t *ret_ns)
{
    uint64_t total = 0;

    do {
        int result = add_term(&text, duration_units, &total);
        if (result < 0)
            return result;
        text += text[0] == ' ' && text[1];
    } while (*text);
    *ret_ns = total;
    return 0;
}

int units_parse_size(const char *text, uint64_t *ret_bytes)
{
    uint64_t total = 0;
    int result = add_term(&text, size_units, &total);

    if (result < 0)
        return result;
    if (*text)
        return -EINVAL;
    *ret_bytes = total;
    return 0;
}

int units_parse_count(const char *text, uint64_t *ret_count)
{
    size_t digits = strspn(text, DIGITS);

    if (!digits || text[digits])
        return -EINVAL;
    return sum_digits(text, digits, ret_count) ? 0 : -ERANGE;
}

static void format_in(char *out, const struct unit *units, uint64_t value)
{
    while (units->factor > 1 && (value == 0 || value % units->factor))
        units++;
    snprintf(out, UNITS_TEXT_SIZE, "%" PRIu64 "%s", value / units->factor, units->name);
}

void units_format_duration(char out[UNITS_TEXT_SIZE], uint64_t ns)
{
    format_in(out, duration_units, ns);
}

void units_format_size(char out[UNITS_TEXT_SIZE], uint64_t bytes)
{
    format_in(out, size_units, bytes);
}
