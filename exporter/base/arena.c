#include "exporter/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "exporter/base/text.h"

enum { BLOCK_SIZE = 8192, FIRST_CAPACITY = 4 };

struct arena_block {
    struct arena_block *next;
    size_t size, used;
    alignas(max_align_t) char bytes[];
};

static struct arena_block *add_block(struct arena *arena, size_t least)
{
    size_t size = least > BLOCK_SIZE ? least : BLOCK_SIZE;
    struct arena_block *block = calloc(1, sizeof(*block) + size);

    if (!block)
        return NULL;
    block->size = size;
    block->next = arena->blocks;
    return arena->blocks = block;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_block *block = arena->blocks;
    size_t padded = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    if (size > SIZE_MAX / 2)
        block = NULL;
    else if (!block || block->size - block->used < padded)
        block = add_block(arena, padded);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->used += padded;
    return block->bytes + block->used - padded;
}

const char *arena_text(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = arena_alloc(arena, size);

    if (!copy)
        return "";
    text_clean(copy, size, text, size);
    return copy;
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size)
{
    /* Capacities are powers of two, so the count alone says when an array is full. */
    bool full = count == 0 || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0);

    if (!full)
        return items;
    void *grown = arena_alloc(arena, (count ? 2 * count : FIRST_CAPACITY) * item_size);
    if (grown && count)
        memcpy(grown, items, count * item_size);
    return grown;
}

void arena_done(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->failed = false;
}
