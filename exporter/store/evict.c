#include "exporter/store/evict.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>

#include "exporter/store/rank.h"
#include "exporter/store/unsent.h"

#define SCRATCH_NAME ".trimmed"

struct eviction {
    const struct store_dir *dir;
    uint64_t max_bytes;
    const struct store_file *next;
    struct store_usage *usage;
    struct store_evictions *evictions;
};

bool store_has_room(const struct store_usage *usage, uint64_t max_bytes, uint64_t line_size)
{
    return usage->bytes <= max_bytes && line_size <= max_bytes - usage->bytes &&
           usage->files < STORE_MAX_FILES;
}

static struct store_usage add_up(const struct store_file *files, size_t count)
{
    struct store_usage usage = {.files = count};

    for (size_t i = 0; i < count; i++)
        usage.bytes += files[i].size;
    return usage;
}

int store_measure(const struct store_dir *dir, struct store_usage *ret_usage)
{
    AUTO(free) struct store_file *files = NULL;
    size_t count = 0;
    int result = store_dir_list(dir->fd, NULL, &files, &count);

    if (result == 0)
        *ret_usage = add_up(files, count);
    return result;
}

static bool has_spare(const struct eviction *eviction, unsigned percent)
{
    uint64_t max_bytes = eviction->max_bytes - eviction->max_bytes / 100 * percent;

    return store_has_room(eviction->usage, max_bytes, eviction->next->size) &&
           eviction->usage->files < STORE_MAX_FILES - STORE_MAX_FILES / 100 * percent;
}

/* The first line's start after `offset`, or -1. */
static off_t next_line(int fd, off_t offset)
{
    char block[4096];

    for (off_t limit = offset + STORE_MAX_LINE_BYTES; offset < limit;) {
        ssize_t got = pread(fd, block, sizeof(block), offset);
        if (got <= 0)
            break;
        const char *newline = memchr(block, '\n', got);
        if (newline)
            return offset + (newline - block) + 1;
        offset += got;
    }
    return -1;
}

static bool copy_tail(int to_fd, int from_fd, off_t offset, const struct stat *status)
{
    while (offset < status->st_size)
        if (sendfile(to_fd, from_fd, &offset, status->st_size - offset) <= 0)
            return false;
    (void)!fchown(to_fd, status->st_uid, status->st_gid);
    fchmod(to_fd, status->st_mode & 0666);
    futimens(to_fd, (struct timespec[]){status->st_atim, status->st_mtim});
    return true;
}

/* Through a new file, so that a reader keeps its view. Returns the size kept, or 0. */
static uint64_t keep_newer_half(const struct store_dir *dir, const char *name)
{
    struct stat status, scratch;
    AUTO(close) int from_fd = store_dir_open_file(dir, name, &status);
    off_t start = from_fd < 0 ? -1 : next_line(from_fd, status.st_size / 2);

    if (start < 0 || start >= status.st_size)
        return 0;
    unlinkat(dir->fd, SCRATCH_NAME, 0);
    AUTO(close) int to_fd = store_dir_open_file(dir, SCRATCH_NAME, &scratch);
    if (to_fd >= 0 && copy_tail(to_fd, from_fd, start, &status) &&
        renameat(dir->fd, SCRATCH_NAME, dir->fd, name) == 0)
        return status.st_size - start;
    unlinkat(dir->fd, SCRATCH_NAME, 0);
    return 0;
}

/* Removes the file, or its older half. False if it is as large as before. */
static bool shrink(const struct eviction *eviction, struct store_file *file, bool by_half)
{
    struct store_name name = store_name_of(&file->run, file->slice);
    uint64_t kept = by_half ? keep_newer_half(eviction->dir, name.text) : 0;

    if (by_half ? kept == 0 || kept >= file->size
                : unlinkat(eviction->dir->fd, name.text, 0) < 0 && errno != ENOENT)
        return false;
    *(file->slice < 0 ? &eviction->evictions->run_bytes : &eviction->evictions->slice_bytes) +=
        file->size - kept;
    eviction->usage->bytes -= file->size - kept;
    eviction->usage->files -= !by_half;
    file->size = kept;
    if (!by_half && file->slice == RUN_TRACE)
        unlinkat(eviction->dir->fd, unsent_table_of_run(&file->run).text, 0);
    return true;
}

/*
 * A tenth is freed, so that a full store is not listed again for every line. A hundredth will do
 * where more would take files that are worth more.
 */
static void evict(const struct eviction *eviction, struct ranked_file *files, size_t count)
{
    size_t at = 0;

    for (; at < count && files[at].worth != WORTH_LIVE_TRACE; at++) {
        if (has_spare(eviction, at && files[at].worth != files[at - 1].worth ? 1 : 10))
            return;
        shrink(eviction, &files[at].file, false);
    }
    if (has_spare(eviction, 1))
        return;
    /* A live run can be reported as long as its run trace has a line. */
    for (struct store_file *largest; !has_spare(eviction, 10) && at < count;) {
        largest = &files[at].file;
        for (size_t i = at; i < count; i++)
            largest = files[i].file.size > largest->size ? &files[i].file : largest;
        if (!shrink(eviction, largest, true))
            break;
    }
    for (; at < count && !has_spare(eviction, 0); at++)
        shrink(eviction, &files[at].file, false);
}

int store_make_room(const struct store_dir *dir, uint64_t max_bytes, const struct store_file *next,
                    struct store_usage *usage, struct store_evictions *evictions)
{
    AUTO(free) struct store_file *files = NULL;
    size_t count = 0;
    int result = store_dir_list(dir->fd, NULL, &files, &count);

    if (result < 0)
        return result;
    *usage = add_up(files, count);
    if (store_has_room(usage, max_bytes, next->size))
        return 0;
    AUTO(free) struct ranked_file *ranked = store_rank_files(dir->fd, files, count, next);
    if (!ranked)
        return -ENOMEM;
    evict(&(struct eviction){dir, max_bytes, next, usage, evictions}, ranked, count);
    return store_has_room(usage, max_bytes, next->size) ? 0 : -EPERM;
}
