#include "exporter/otlp/unsent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "exporter/base/log.h"
#include "exporter/otlp/store_evict.h"

/* Another format takes another name, so that a rollback never misreads it. */
#define TABLE_NAME ".unsent.v1"

/* A row divides a page, so it is written whole or not at all. */
enum { ROW_SIZE = 128, SPARE_ROWS = 256, MAX_ROWS = 4 * STORE_MAX_FILES };

struct unsent_file *unsent_file_of(struct unsent *unsent, const struct unsent_key *key)
{
    struct unsent_file *file = NULL;

    HASH_FIND(hh, unsent->files, key, sizeof(*key), file);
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

static void read_row(struct unsent *unsent, const char *row)
{
    struct unsent_key key;
    struct store_name name;
    uint32_t spans;
    uint64_t bytes;

    if (sscanf(row, "%71s %8" SCNx64 " %9" SCNu32 " %18" SCNu64, name.text, &key.writer, &spans,
               &bytes) != 4 ||
        !spans || !store_name_parse(name.text, &key.run, &key.slice))
        return;
    struct unsent_file *file = unsent_file_of(unsent, &key);
    /* A process that was killed while it moved rows leaves some twice. */
    if (file) {
        file->spans = MAX(file->spans, spans);
        file->bytes = MAX(file->bytes, bytes);
    }
}

static int open_table(const char *path)
{
    AUTO(close) int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (dir_fd < 0)
        return -errno;
    AUTO(close)
    int fd = store_dir_open_file(&(struct store_dir){.fd = dir_fd}, TABLE_NAME, &status);
    if (fd < 0)
        return fd;
    return flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : TAKE_FD(fd);
}

static void load(struct unsent *unsent)
{
    char row[ROW_SIZE + 1] = "";

    close_at_exit(&unsent->fd);
    unsent->fd = open_table(unsent->dir);
    if (unsent->fd < 0 && !TAKE_OR(unsent->warned, true))
        log_warn("cannot keep %s/" TABLE_NAME
                 " (%s); spans that wait would not be sent after a restart",
                 unsent->dir,
                 unsent->fd == -EWOULDBLOCK ? "another agent has it" : strerror(-unsent->fd));
    for (size_t i = 0;
         i < MAX_ROWS && pread(unsent->fd, row, ROW_SIZE, (off_t)i * ROW_SIZE) == ROW_SIZE; i++)
        read_row(unsent, row);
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

void unsent_open(struct unsent *unsent, const char *dir)
{
    *unsent = (struct unsent){.dir = dir, .fd = -1};
    unsent_tidy(unsent);
}

void unsent_done(struct unsent *unsent)
{
    while (unsent->files)
        remove_file(unsent, unsent->files);
    close_at_exit(&unsent->fd);
    unsent->fd = -1;
}
