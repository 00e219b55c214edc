#include "exporter/store/unsent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/store/dir.h"

#define RUN_TABLE_PREFIX ".unsent-run-"

/* A row divides a page, so it is written whole or not at all. */
enum { ROW_SIZE = 128, SPARE_ROWS = 256, MAX_ROWS = 4 * STORE_MAX_FILES };

struct store_name unsent_table_of_run(const struct trace_id *run)
{
    char id[2 * sizeof(run->bytes) + 1];
    struct store_name name;

    hex_encode(id, run->bytes, sizeof(run->bytes));
    snprintf(name.text, sizeof(name.text), RUN_TABLE_PREFIX "%s.v1", id);
    return name;
}

static bool is_of_a_run(const struct unsent *unsent)
{
    return text_starts_with(unsent->table.text, RUN_TABLE_PREFIX);
}

struct unsent_file *unsent_find(const struct unsent *unsent, const struct unsent_key *key)
{
    struct unsent_file *file = NULL;

    HASH_FIND(hh, unsent->files, key, sizeof(*key), file);
    return file;
}

struct unsent_file *unsent_file_of(struct unsent *unsent, const struct unsent_key *key)
{
    struct unsent_file *file = unsent_find(unsent, key);

    if (file || !(file = calloc(1, sizeof(*file))))
        return file;
    file->key = *key;
    file->row = unsent->rows++;
    HASH_ADD(hh, unsent->files, key, sizeof(*key), file);
    if (file->hh.tbl)
        return file;
    free(file);
    return NULL;
}

static void remove_file(struct unsent *unsent, struct unsent_file *file)
{
    HASH_DEL(unsent->files, file);
    free(file);
}

static void write_row(struct unsent *unsent, const struct unsent_file *file)
{
    char text[ROW_SIZE] = "", row[ROW_SIZE + 1];

    if (file->spans)
        snprintf(text, sizeof(text), "%s %08" PRIx32 " %" PRIu64 " %" PRIu64,
                 store_name_of(&file->key.run, file->key.slice).text, (uint32_t)file->key.writer,
                 file->spans, file->bytes);
    snprintf(row, sizeof(row), "%-*s\n", ROW_SIZE - 1, text);
    unsent->stale |= pwrite(unsent->fd, row, ROW_SIZE, (off_t)file->row * ROW_SIZE) != ROW_SIZE;
}

void unsent_save(struct unsent *unsent, struct unsent_file *file)
{
    write_row(unsent, file);
    if (!file->spans)
        remove_file(unsent, file);
}

static void read_row(struct unsent *unsent, const char *row, bool by_writer)
{
    struct unsent_key key;
    struct store_name name;
    uint32_t spans;
    uint64_t bytes;

    if (sscanf(row, "%71s %8" SCNx64 " %9" SCNu32 " %18" SCNu64, name.text, &key.writer, &spans,
               &bytes) != 4 ||
        !spans || !store_name_parse(name.text, &key.run, &key.slice))
        return;
    key.writer = by_writer ? key.writer : 0;
    struct unsent_file *file = unsent_file_of(unsent, &key);
    /* A process that was killed while it moved rows leaves some twice. */
    if (file) {
        file->spans = MAX(file->spans, spans);
        file->bytes = MAX(file->bytes, bytes);
    }
}

static void read_rows(struct unsent *unsent, int fd, bool by_writer)
{
    char row[ROW_SIZE + 1] = "";

    for (size_t i = 0; i < MAX_ROWS && pread(fd, row, ROW_SIZE, (off_t)i * ROW_SIZE) == ROW_SIZE;
         i++)
        read_row(unsent, row, by_writer);
}

static int open_table(const char *path, const char *name)
{
    AUTO(close) int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (dir_fd < 0)
        return -errno;
    AUTO(close) int fd = store_dir_open_file(&(struct store_dir){.fd = dir_fd}, name, &status);
    if (fd < 0)
        return fd;
    return flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : TAKE_FD(fd);
}

static void load(struct unsent *unsent)
{
    close_at_exit(&unsent->fd);
    unsent->fd = open_table(unsent->dir, unsent->table.text);
    if (unsent->fd < 0 && !is_of_a_run(unsent) && !TAKE_OR(unsent->warned, true))
        log_warn("cannot keep %s/%s (%s); spans that wait would not be sent after a restart",
                 unsent->dir, unsent->table.text,
                 unsent->fd == -EWOULDBLOCK ? "another agent has it" : strerror(-unsent->fd));
    read_rows(unsent, unsent->fd, true);
    unsent->stale = true;
}

/* In place, which works on a full disk. Rows only move up, so a kill meanwhile loses none. */
static void rewrite(struct unsent *unsent)
{
    unsent->stale = false;
    unsent->rows = 0;
    for (struct unsent_file *file = unsent->files; file; file = file->hh.next) {
        file->row = unsent->rows++;
        write_row(unsent, file);
    }
    unsent->stale |= ftruncate(unsent->fd, (off_t)unsent->rows * ROW_SIZE) < 0;
}

void unsent_tidy(struct unsent *unsent)
{
    struct stat status;

    if (fstat(unsent->fd, &status) < 0 || status.st_nlink == 0)
        load(unsent);
    if (unsent->fd >= 0 &&
        (unsent->stale || unsent->rows > 2 * (size_t)HASH_COUNT(unsent->files) + SPARE_ROWS))
        rewrite(unsent);
}

void unsent_open(struct unsent *unsent, const char *dir, struct store_name table)
{
    *unsent = (struct unsent){.dir = dir, .table = table, .fd = -1};
    unsent_tidy(unsent);
}

struct reading {
    struct unsent *unsent;
    int dir_fd;
};

static int read_if_table(void *context, const char *name)
{
    const struct reading *reading = context;

    if (!text_starts_with(name, ".unsent") || !text_ends_with(name, ".v1"))
        return 0;
    AUTO(close)
    int fd = openat(reading->dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    read_rows(reading->unsent, fd, false);
    return 0;
}

void unsent_read_all(struct unsent *unsent, int dir_fd)
{
    *unsent = (struct unsent){.fd = -1};
    store_dir_visit(dir_fd, read_if_table, &(struct reading){unsent, dir_fd});
}

static void remove_all_files(struct unsent *unsent)
{
    while (unsent->files)
        remove_file(unsent, unsent->files);
}

void unsent_done(struct unsent *unsent)
{
    char path[PATH_MAX];

    if (unsent->fd >= 0 && is_of_a_run(unsent) && !unsent->files) {
        snprintf(path, sizeof(path), "%s/%s", unsent->dir, unsent->table.text);
        unlink(path);
    }
    remove_all_files(unsent);
    close_at_exit(&unsent->fd);
    unsent->fd = -1;
}

void unsent_forget_run(const char *dir, const struct trace_id *run)
{
    struct unsent unsent;

    unsent_open(&unsent, dir, unsent_table_of_run(run));
    remove_all_files(&unsent);
    unsent_done(&unsent);
}
