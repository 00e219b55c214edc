#include "exporter/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/cleanup.h"

int file_read(const char *path, size_t max_size, char **ret_text, size_t *ret_size)
{
    AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(free) char *text = NULL;
    size_t size = 0, capacity = 0;

    if (fd < 0)
        return -errno;
    for (ssize_t got = 1; got > 0; size += got) {
        if (size > max_size)
            return -EFBIG;
        if (size == capacity) {
            capacity = capacity ? 2 * capacity : 4096;
            char *grown = realloc(text, capacity + 1);
            if (!grown)
                return -ENOMEM;
            text = grown;
        }
        got = TEMP_FAILURE_RETRY(read(fd, text + size, capacity - size));
        if (got < 0)
            return -errno;
    }
    text[size] = '\0';
    *ret_text = TAKE(text);
    if (ret_size)
        *ret_size = size;
    return 0;
}

int file_read_at(int dir_fd, const char *path, char *out, size_t out_size)
{
    AUTO(close) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, out, out_size - 1);

    if (got < 0)
        return -errno;
    out[got] = '\0';
    return (int)got;
}

int file_write_at(int dir_fd, const char *path, const char *text)
{
    AUTO(close) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);

    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

int file_make_directories(const char *path, mode_t mode)
{
    AUTO(free) char *partial = strdup(path);

    if (!partial)
        return -ENOMEM;
    for (char *end = partial; *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;
        *end = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return -errno;
        *end = separator;
    }
    return 0;
}
