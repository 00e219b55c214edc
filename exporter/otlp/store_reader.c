#include "exporter/otlp/store_reader.h"

#include <fcntl.h>
#include <string.h>

#include "exporter/otlp/store_dir.h"

struct reading {
    span_visitor visitor;
    void *context;
    int visitor_result;
    bool in_long_line;
    size_t bad_lines;
};

static int cannot_read(const char *dir, int code, struct error *error)
{
    return error_set(error, code, "cannot read the store %s: %s; %s", dir, strerror(-code),
                     code == -EACCES ? "run as its owner, or with sudo" : "check --store");
}

static int visit(void *context, const struct span *span)
{
    struct reading *reading = context;

    return reading->visitor_result = reading->visitor(reading->context, span);
}

static int read_line(struct reading *reading, const char *line, size_t size)
{
    if (TAKE_OR(reading->in_long_line, false) || size == 0)
        return 0;
    int result = otlp_json_decode_spans(line, size, visit, reading, NULL);
    if (result != -EBADMSG || reading->visitor_result)
        return result;
    reading->bad_lines++;
    return 0;
}

/* Reads the whole lines in the buffer, and moves the rest to its start. */
static int drain(struct reading *reading, char *buffer, size_t *size)
{
    const char *line = buffer, *end = buffer + *size;

    for (const char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
        int result = read_line(reading, line, newline - line);
        if (result != 0)
            return result;
    }
    *size = end - line;
    memmove(buffer, line, *size);
    if (*size == STORE_MAX_LINE_BYTES) {
        reading->bad_lines += !reading->in_long_line;
        reading->in_long_line = true;
        *size = 0;
    }
    return 0;
}

/* Not getline(), which would hold a line of any length. */
static int read_lines(struct reading *reading, int fd)
{
    AUTO(free) char *buffer = malloc(STORE_MAX_LINE_BYTES);
    size_t size = 0;
    int result = buffer ? 0 : -ENOMEM;

    while (result == 0) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer + size, STORE_MAX_LINE_BYTES - size));
        if (got <= 0)
            return got < 0 ? -errno : read_line(reading, buffer, size);
        size += got;
        result = drain(reading, buffer, &size);
    }
    return result;
}

static int open_trace(const char *dir, const char *name)
{
    AUTO(close) int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (dir_fd < 0)
        return -errno;
    AUTO(close) int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ELOOP ? -ENOENT : -errno;
    return S_ISREG(status.st_mode) ? TAKE_FD(fd) : -ENOENT;
}

int store_read_trace(const char *dir, const struct trace_id *run, int64_t slice,
                     span_visitor visitor, void *context, size_t *ret_bad_lines,
                     struct error *error)
{
    struct reading reading = {.visitor = visitor, .context = context};
    struct store_name name = store_name_of(run, slice);
    AUTO(close) int fd = open_trace(dir, name.text);

    if (fd == -ENOENT)
        return error_set(error, fd, "the store %s has no %s", dir, name.text);
    int result = fd < 0 ? fd : read_lines(&reading, fd);
    if (result < 0 && !reading.visitor_result)
        return cannot_read(dir, result, error);
    if (ret_bad_lines)
        *ret_bad_lines = reading.bad_lines;
    return result;
}

static int list_files(const char *dir, const struct trace_id *run, struct store_file **ret_files,
                      size_t *ret_count, struct error *error)
{
    AUTO(close) int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result = fd < 0 ? -errno : store_dir_list(fd, run, ret_files, ret_count);

    return result < 0 && result != -ENOENT ? cannot_read(dir, result, error) : 0;
}

static int compare_runs(const struct store_file *a, const struct store_file *b)
{
    return memcmp(&a->run, &b->run, sizeof(a->run));
}

static int newest_first(const void *left, const void *right)
{
    const struct store_file *a = left, *b = right;

    return COMPARE(b->written_ns, a->written_ns) ?: compare_runs(a, b);
}

static int by_run(const void *left, const void *right)
{
    return compare_runs(left, right) ?: newest_first(left, right);
}

static int by_slice(const void *left, const void *right)
{
    const struct store_file *a = left, *b = right;

    return COMPARE(a->slice, b->slice);
}

static void sort(struct store_file *files, size_t count, int (*order)(const void *, const void *))
{
    if (count > 0)
        qsort(files, count, sizeof(*files), order);
}

int store_list_runs(const char *dir, struct trace_id **ret_runs, size_t *ret_count,
                    struct error *error)
{
    AUTO(free) struct store_file *files = NULL;
    size_t file_count = 0, count = 0;
    int result = list_files(dir, NULL, &files, &file_count, error);

    if (result < 0)
        return result;
    sort(files, file_count, by_run);
    for (size_t i = 0; i < file_count; i++)
        if (count == 0 || compare_runs(&files[count - 1], &files[i]) != 0)
            files[count++] = files[i];
    sort(files, count, newest_first);

    struct trace_id *runs = calloc(count + 1, sizeof(*runs));
    if (!runs)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        runs[i] = files[i].run;
    *ret_runs = runs;
    *ret_count = count;
    return 0;
}

int store_list_slices(const char *dir, const struct trace_id *run, int64_t **ret_slices,
                      size_t *ret_count, struct error *error)
{
    AUTO(free) struct store_file *files = NULL;
    size_t file_count = 0, count = 0;
    int result = list_files(dir, run, &files, &file_count, error);

    if (result < 0)
        return result;
    int64_t *slices = calloc(file_count + 1, sizeof(*slices));
    if (!slices)
        return error_no_memory(error);
    sort(files, file_count, by_slice);
    for (size_t i = 0; i < file_count; i++)
        if (files[i].slice != STORE_RUN_TRACE)
            slices[count++] = files[i].slice;
    *ret_slices = slices;
    *ret_count = count;
    return 0;
}
