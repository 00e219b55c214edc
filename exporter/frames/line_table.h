/* CPython's three formats for the lines of a code object's instructions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct line_table {
    const uint8_t *bytes;
    size_t size;
    unsigned minor_version;
    uint32_t first_line;
};

/* `instruction` is in bytes. Where the table has no line for it, the last before it. */
int line_table_find(const struct line_table *table, int64_t instruction);
