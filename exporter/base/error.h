/* Functions return 0 or a negative errno, and explain a failure to the user in a `struct error`. */
#pragma once

#include <errno.h>

#include "exporter/base/cleanup.h"

/* One line that names the cause and, where there is one, the fix. */
struct error {
    char text[512];
};

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Yields `code`, so that `return error_set(error, -EINVAL, ...)` reads as one step. */
#define error_set(error, code, ...)                                                                \
    ({                                                                                             \
        int error_code = (code);                                                                   \
        error_format(error, __VA_ARGS__);                                                          \
        error_code;                                                                                \
    })

#define error_no_memory(error) error_set(error, -ENOMEM, "out of memory")
