#include "exporter/frames/line_table.h"

#include <limits.h>

/* `at` is where a search stopped. */
static int64_t unless_cut_off(const struct line_table *table, size_t at, int64_t line)
{
    return table->is_cut && at >= table->size ? 0 : line;
}

/* Until 3.9: steps of address and line, each to where a line begins. */
static int64_t find_in_starts(const struct line_table *table, int64_t instruction)
{
    int64_t line = table->first_line, address = 0;
    size_t at = 0;

    for (; at + 1 < table->size && (address += table->bytes[at]) <= instruction; at += 2)
        line += (int8_t)table->bytes[at + 1];
    return unless_cut_off(table, at, line);
}

/* 3.10: the length of each range, and the step to its line. */
static int64_t find_in_ranges(const struct line_table *table, int64_t instruction)
{
    int64_t line = table->first_line, end = 0;
    size_t at = 0;

    for (; at + 1 < table->size && end <= instruction; at += 2) {
        int8_t step = (int8_t)table->bytes[at + 1];
        line += step == INT8_MIN ? 0 : step;
        end += table->bytes[at];
    }
    return unless_cut_off(table, at, line);
}

static int64_t signed_varint(const struct line_table *table, size_t at)
{
    int64_t value = 0;

    for (int shift = 0; at < table->size && shift < 36; at++, shift += 6) {
        value |= (int64_t)(table->bytes[at] & 63) << shift;
        if (!(table->bytes[at] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: only an entry's first byte has its top bit set, and it holds a form and a length. */
static int64_t find_in_locations(const struct line_table *table, int64_t instruction)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14 };
    int64_t line = table->first_line, end = 0;
    size_t at = 0;

    for (; at < table->size && end <= instruction; at++) {
        int head = table->bytes[at], form = head >> 3 & 15;

        if (!(head & 128))
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(table, at + 1);
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        end += 2 * (int64_t)((head & 7) + 1);
    }
    return unless_cut_off(table, at, line);
}

int line_table_find(const struct line_table *table, int64_t instruction)
{
    int64_t line = table->minor_version < 10    ? find_in_starts(table, instruction)
                   : table->minor_version == 10 ? find_in_ranges(table, instruction)
                                                : find_in_locations(table, instruction);

    return line > 0 && line < INT_MAX / 4 ? (int)line : 0;
}
