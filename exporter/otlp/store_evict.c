#include "exporter/otlp/store_evict.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>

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

/* A tenth is freed at a time, so that a full store is not listed again for every line. */
static bool has_spare_room(const struct eviction *eviction)
{
    uint64_t max_bytes = eviction->max_bytes - eviction->max_bytes / 10;

    return store_has_room(eviction->usage, max_bytes, eviction->next->size) &&
           eviction->usage->files < STORE_MAX_FILES - STORE_MAX_FILES / 10;
}

static bool is_being_written(const struct eviction *eviction, const struct store_file *file)
{
    return file->slice == eviction->next->slice &&
           memcmp(&file->run, &eviction->next->run, sizeof(file->run)) == 0;
}

/* One endless run must not push out every other. */
static bool is_oversized(const struct eviction *eviction, const struct store_file *file)
{
    return file->size > eviction->max_bytes / 2;
}

static int first_to_go(const void *left, const void *right, void *eviction)
{
    const struct store_file *a = left, *b = right;

    return COMPARE(a->slice < 0, b->slice < 0)
               ?: COMPARE(is_oversized(eviction, b), is_oversized(eviction, a))
               ?: COMPARE(is_being_written(eviction, a), is_being_written(eviction, b))
               ?: COMPARE(a->written_ns, b->written_ns)
               ?: COMPARE(a->slice, b->slice);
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

static void shrink(const struct eviction *eviction, const struct store_file *file)
{
    struct store_name name = store_name_of(&file->run, file->slice);
    bool by_halves = is_oversized(eviction, file) || is_being_written(eviction, file);
    uint64_t *evicted =
        file->slice < 0 ? &eviction->evictions->run_bytes : &eviction->evictions->slice_bytes;

    for (uint64_t size = file->size; !has_spare_room(eviction);) {
        uint64_t kept = by_halves ? keep_newer_half(eviction->dir, name.text) : 0;
        if (kept == 0 && unlinkat(eviction->dir->fd, name.text, 0) < 0 && errno != ENOENT)
            return;
        if (kept > 0 && kept >= size)
            return; /* something outside the lock is making it grow */
        *evicted += size - kept;
        eviction->usage->bytes -= size - kept;
        size = kept;
        if (size == 0) {
            eviction->usage->files--;
            return;
        }
    }
}

int store_make_room(const struct store_dir *dir, uint64_t max_bytes, const struct store_file *next,
                    struct store_usage *usage, struct store_evictions *evictions)
{
    struct eviction eviction = {dir, max_bytes, next, usage, evictions};
    AUTO(free) struct store_file *files = NULL;
    size_t count = 0;
    int result = store_dir_list(dir->fd, NULL, &files, &count);

    if (result < 0)
        return result;
    *usage = add_up(files, count);
    if (store_has_room(usage, max_bytes, next->size))
        return 0;
    qsort_r(files, count, sizeof(*files), first_to_go, &eviction);
    for (size_t i = 0; i < count && !has_spare_room(&eviction); i++)
        shrink(&eviction, &files[i]);
    return store_has_room(usage, max_bytes, next->size) ? 0 : -EPERM;
}
