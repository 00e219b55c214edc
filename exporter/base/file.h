/* Whole small files. Functions return a negative errno on failure. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Reads into a new, NUL-terminated buffer; -EFBIG past `max_size`. `ret_size` may be NULL. */
int file_read(const char *path, size_t max_size, char **ret_text, size_t *ret_size);

/* Reads the start of a kernel file, NUL-terminated. Returns its length. */
int file_read_at(int dir_fd, const char *path, char *out, size_t out_size);

/* Writes `text` to a kernel file that exists, in one call. */
int file_write_at(int dir_fd, const char *path, const char *text);

/* Like mkdir -p. */
int file_make_directories(const char *path, mode_t mode);
