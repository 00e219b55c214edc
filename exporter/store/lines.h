/* Reads a store's file line by line. Not getline(), which would hold a line of any length. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct store_lines {
    int fd;
    char *buffer; /* NULL when it is not open, as at the start */
    size_t start, end;
    bool in_long_line;
    size_t long_lines; /* skipped so far */
};

/* -ENOENT for anything but a plain file. */
int store_lines_open(struct store_lines *lines, const char *dir, const char *name);
int store_lines_open_at(struct store_lines *lines, int dir_fd, const char *name);
int store_lines_rewind(struct store_lines *lines);
void store_lines_done(struct store_lines *lines);

/*
 * Gives 1 and the next line that is not empty, without its newline and valid until the next call;
 * 0 at the end; or a negative errno.
 */
int store_lines_next(struct store_lines *lines, const char **ret_line, size_t *ret_size);

/* The JSON text of the first attribute with this key, or NULL. Far cheaper than decoding the line.
 */
const char *store_line_find(const char *line, size_t size, const char *key, size_t *ret_length);
