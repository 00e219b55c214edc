#include "exporter/store/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "exporter/store/dir.h"

int store_lines_open(struct store_lines *lines, const char *dir, const char *name)
{
    AUTO(close) int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return dir_fd < 0 ? -errno : store_lines_open_at(lines, dir_fd, name);
}

int store_lines_open_at(struct store_lines *lines, int dir_fd, const char *name)
{
    AUTO(close) int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ELOOP ? -ENOENT : -errno;
    if (!S_ISREG(status.st_mode))
        return -ENOENT;
    char *buffer = malloc(STORE_MAX_LINE_BYTES);
    if (!buffer)
        return -ENOMEM;
    *lines = (struct store_lines){.fd = TAKE_FD(fd), .buffer = buffer};
    return 0;
}

int store_lines_rewind(struct store_lines *lines)
{
    *lines = (struct store_lines){.fd = lines->fd, .buffer = lines->buffer};
    return lseek(lines->fd, 0, SEEK_SET) < 0 ? -errno : 0;
}

void store_lines_done(struct store_lines *lines)
{
    if (lines->buffer)
        close(lines->fd);
    free(TAKE(lines->buffer));
}

/* Moves the unfinished line to the buffer's start, and reads on. Returns the bytes gained. */
static ssize_t refill(struct store_lines *lines)
{
    enum { CHUNK = 64 << 10 }; /* so that short lines touch little of the buffer */
    size_t kept = lines->end - lines->start;

    memmove(lines->buffer, lines->buffer + lines->start, kept);
    if (kept == STORE_MAX_LINE_BYTES) {
        lines->long_lines += !TAKE_OR(lines->in_long_line, true);
        kept = 0;
    }
    size_t room = STORE_MAX_LINE_BYTES - kept;
    ssize_t got =
        TEMP_FAILURE_RETRY(read(lines->fd, lines->buffer + kept, room < CHUNK ? room : CHUNK));
    lines->start = 0;
    lines->end = kept + (got > 0 ? got : 0);
    return got < 0 ? -errno : got;
}

int store_lines_next(struct store_lines *lines, const char **ret_line, size_t *ret_size)
{
    for (;;) {
        const char *newline = memchr(lines->buffer + lines->start, '\n', lines->end - lines->start);
        ssize_t got = newline ? 0 : refill(lines);

        if (got > 0)
            continue;
        if (got < 0 || lines->start == lines->end)
            return (int)got;
        *ret_line = lines->buffer + lines->start;
        *ret_size = (newline ?: lines->buffer + lines->end) - *ret_line;
        lines->start += *ret_size + (newline != NULL);
        if (!TAKE_OR(lines->in_long_line, false) && *ret_size > 0)
            return 1;
    }
}

static const char *after(const char *from, const char *end, const char *text)
{
    const char *found = from ? memmem(from, end - from, text, strlen(text)) : NULL;

    return found ? found + strlen(text) : NULL;
}

/* Only a key is followed by a comma: a value's quote is followed by its brace. */
const char *store_line_find(const char *line, size_t size, const char *key, size_t *ret_length)
{
    const char *end = line + size;
    char quoted[64];

    snprintf(quoted, sizeof(quoted), "\"%s\",", key);
    const char *value = after(after(line, end, quoted), end, "Value\":");
    const char *past = after(value, end, "}}");
    if (!past)
        return NULL;
    value += *value == ' ';
    *ret_length = past - strlen("}}") - value;
    return value;
}
