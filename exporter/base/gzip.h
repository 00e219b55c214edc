#pragma once

#include <stddef.h>

/* The caller frees the result. NULL when out of memory. */
void *gzip_compress(const void *bytes, size_t size, size_t *ret_size);
