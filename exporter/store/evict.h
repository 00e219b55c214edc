/* Keeps the store under its cap. The caller holds the store's lock. */
#pragma once

#include "exporter/store/dir.h"

struct store_usage {
    uint64_t bytes, files;
};

struct store_evictions {
    uint64_t slice_bytes, run_bytes;
};

/* Whether one more line, perhaps in a new file, stays under the caps. */
bool store_has_room(const struct store_usage *usage, uint64_t max_bytes, uint64_t line_size);

int store_measure(const struct store_dir *dir, struct store_usage *ret_usage);

/* Makes room for `next`, whose size is that of the line to come, and brings `usage` up to date. */
int store_make_room(const struct store_dir *dir, uint64_t max_bytes, const struct store_file *next,
                    struct store_usage *usage, struct store_evictions *evictions);
