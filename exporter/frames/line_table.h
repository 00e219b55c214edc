/* CPython's three formats for the lines of a code object's instructions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct line_table {
    const uint8_t *bytes;
    size_t size;
    unsigned minor_version;
    uint32_t first_line;
    bool is_cut; /* only its start was read */
};

/* `instruction` is in bytes. Where it has no line, the last before it; past a cut, 0. */
int line_table_find(const struct line_table *table, int64_t instruction);
