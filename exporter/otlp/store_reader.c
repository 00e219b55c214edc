#include "exporter/otlp/store_reader.h"

#include <fcntl.h>
#include <string.h>

#include "exporter/otlp/store_dir.h"
#include "exporter/otlp/store_lines.h"

struct reading {
    span_visitor visitor;
    void *context;
    int visitor_result;
    size_t bad_lines;
};

static int cannot_read(const char *dir, int code, struct error *error)
{
    return error_set(error, code == -EACCES ? -EPERM : code, "cannot read the store %s: %s; %s",
                     dir, strerror(-code),
                     code == -EACCES ? "run as its owner, or with sudo" : "check --store");
}

static int visit(void *context, const struct span *span)
{
    struct reading *reading = context;

    return reading->visitor_result = reading->visitor(reading->context, span);
}

static int read_lines(struct reading *reading, struct store_lines *lines)
{
    const char *line;
    size_t size;
    int result;

    while ((result = store_lines_next(lines, &line, &size)) > 0) {
        result = otlp_json_decode_spans(line, size, visit, reading, NULL);
        if (result == -EBADMSG && !reading->visitor_result)
            reading->bad_lines++;
        else if (result != 0)
            break;
    }
    return result;
}

int store_read_trace(const char *dir, const struct trace_id *run, int64_t slice,
                     span_visitor visitor, void *context, size_t *ret_bad_lines,
                     struct error *error)
{
    struct reading reading = {.visitor = visitor, .context = context};
    struct store_name name = store_name_of(run, slice);
    __attribute__((cleanup(store_lines_done))) struct store_lines lines = {0};
    int result = store_lines_open(&lines, dir, name.text);

    if (result == -ENOENT)
        return error_set(error, result, "the store %s has no %s", dir, name.text);
    result = result ?: read_lines(&reading, &lines);
    if (result < 0 && !reading.visitor_result)
        return cannot_read(dir, result, error);
    if (ret_bad_lines)
        *ret_bad_lines = reading.bad_lines + lines.long_lines;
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
