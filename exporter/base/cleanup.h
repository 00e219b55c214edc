/* Scope-bound ownership, and the few macros that every layer uses. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* `AUTO(store_free) struct store *store = NULL;` needs a DEFINE_AUTO(struct store *, store_free).
 */
#define AUTO(release) __attribute__((cleanup(release##_at_exit), unused))
#define DEFINE_AUTO(type, release)                                                                 \
    static inline void release##_at_exit(type *owned) /* NOLINT(bugprone-macro-parentheses) */     \
    {                                                                                              \
        if (*owned)                                                                                \
            release(*owned);                                                                       \
    }

/* Moves a pointer or a descriptor out of an AUTO variable. */
#define TAKE_OR(variable, none)                                                                    \
    ({                                                                                             \
        __auto_type taken = (variable);                                                            \
        (variable) = (none);                                                                       \
        taken;                                                                                     \
    })
#define TAKE(pointer) TAKE_OR(pointer, NULL)
#define TAKE_FD(fd) TAKE_OR(fd, -1)

static inline void free_at_exit(void *owned)
{
    free(*(void **)owned);
}

static inline void close_at_exit(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

DEFINE_AUTO(FILE *, fclose)
