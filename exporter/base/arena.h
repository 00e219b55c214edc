/* Memory that is released all at once. A failure sticks, so a builder checks once, at its end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "exporter/base/cleanup.h"

/* Starts as {0}. */
struct arena {
    struct arena_block *blocks;
    bool failed;
};

/* Zeroed memory, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);
/* A copy made by text_clean(), or "" on failure. */
const char *arena_text(struct arena *arena, const char *text);
/* `items` with room for one more zeroed item, or NULL. Only for arrays that it made, from NULL. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size);
void arena_done(struct arena *arena);

#define AUTO_ARENA __attribute__((cleanup(arena_done), unused)) struct arena

/* Appends a zeroed item to `items` and yields its address, or NULL. */
#define ARENA_APPEND(arena, items, count)                                                          \
    ({                                                                                             \
        void *grown_items = arena_grow(arena, items, count, sizeof(*(items)));                     \
        grown_items ? ((items) = grown_items, &(items)[(count)++]) : NULL;                         \
    })
