/*
 * Writers take turns by locking a ledger that holds the store's size, so a shared store keeps to
 * its cap without being listed for each line. The ledger errs high, and eviction corrects it.
 * Its second line is the cap that a writer was last given, or 0.
 */
#include "exporter/store/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/otlp/encode.h"
#include "exporter/otlp/json_encode.h"
#include "exporter/store/evict.h"

#define LEDGER_NAME ".usage"
#define LOCK_PATIENCE_NS (5 * NS_PER_S)
#define DEFAULT_MAX_BYTES (UINT64_C(1) << 30)

enum { LEDGER_SIZE = 64 };

struct store {
    char *path;
    struct store_dir dir;
    uint64_t given_max_bytes, recorded_max_bytes; /* 0 for none */
    uint64_t lock_patience_ns;
    bool lock_is_stuck;
    struct store_usage usage;
    struct store_evictions evictions;
    uint64_t written_bytes, failed_writes;
};

/* A writer that is stopped while it holds the lock delays this one once, not at every line. */
static int wait_for_lock(struct store *store, int fd)
{
    uint64_t deadline_ns =
        clock_monotonic_ns() + (store->lock_is_stuck ? 0 : store->lock_patience_ns);

    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return -errno;
        store->lock_is_stuck = clock_monotonic_ns() >= deadline_ns;
        if (store->lock_is_stuck)
            return -EBUSY;
        usleep(500);
    }
    store->lock_is_stuck = false;
    return 0;
}

/* The lock lasts until the descriptor is closed. */
static int lock_ledger(struct store *store)
{
    struct stat status;
    AUTO(close) int fd = store_dir_open_file(&store->dir, LEDGER_NAME, &status);

    if (fd == -ENOENT || store->dir.fd < 0) /* it was removed, or never made */
        fd = store_dir_open(&store->dir, store->path)
                 ?: store_dir_open_file(&store->dir, LEDGER_NAME, &status);
    if (fd < 0)
        return fd;
    return wait_for_lock(store, fd) ?: TAKE_FD(fd);
}

static uint64_t max_bytes_of(const struct store *store)
{
    return store->given_max_bytes ?: store->recorded_max_bytes ?: DEFAULT_MAX_BYTES;
}

static int read_ledger(struct store *store, int fd)
{
    char text[LEDGER_SIZE] = "", *end = text;

    if (pread(fd, text, sizeof(text) - 1, 0) > 0) {
        store->usage.bytes = strtoull(text, &end, 10);
        store->usage.files = strtoull(end, &end, 10);
    }
    int result = *end == '\n' ? 0 : store_measure(&store->dir, &store->usage);
    /* The release that wrote no second line left its traces readable to all. */
    if (!end[0] || !end[1])
        store_dir_protect_files(&store->dir);
    store->recorded_max_bytes = store->given_max_bytes ?: strtoull(end, NULL, 10);
    /* A store beyond the default was given a cap once, which is no longer known. */
    if (!store->recorded_max_bytes && store->usage.bytes > DEFAULT_MAX_BYTES)
        store->recorded_max_bytes =
            (store->usage.bytes / DEFAULT_MAX_BYTES + 1) * DEFAULT_MAX_BYTES;
    return result;
}

static int write_at(int fd, const char *bytes, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(pwrite(fd, bytes + done, size - done, offset + done));
        if (written <= 0)
            return written < 0 ? -errno : -EIO;
        done += written;
    }
    return 0;
}

static int write_ledger(const struct store *store, int fd, struct store_usage usage)
{
    char text[LEDGER_SIZE];
    int size = snprintf(text, sizeof(text), "%20" PRIu64 " %20" PRIu64 "\n%20" PRIu64 "\n",
                        usage.bytes, usage.files, store->recorded_max_bytes);

    return write_at(fd, text, size, 0);
}

static int explain(const struct store *store, const char *name, int code, struct error *error)
{
    const char *cause = strerror(-code), *fix = "choose another directory with --store";

    if (code == -ELOOP) {
        cause = "a link or a special file is in the way";
        fix = "remove it, or choose another directory with --store";
    } else if (code == -EBUSY) {
        cause = "another process holds its lock";
        fix = "resume or end that process";
    } else if (code == -ENOSPC || code == -EDQUOT) {
        fix = "free some space, or choose another directory with --store";
    } else if (code == -EACCES || code == -EPERM) {
        fix = "run as its owner, or choose another directory with --store";
    }
    return error_set(error, code, "cannot write the store %s%s%s: %s; %s", store->path,
                     name[0] ? "/" : "", name, cause, fix);
}

/* It waits for no lock: a ledger that another writer holds can be written. */
static int prove_writable(struct store *store, struct error *error)
{
    if (faccessat(store->dir.fd, ".", R_OK | W_OK | X_OK, AT_EACCESS) < 0)
        return explain(store, "", -errno, error);
    store->lock_is_stuck = true;
    AUTO(close) int ledger_fd = lock_ledger(store);
    store->lock_is_stuck = false;
    int result = ledger_fd < 0 ? ledger_fd : read_ledger(store, ledger_fd);

    if (result == 0)
        result = write_ledger(store, ledger_fd, store->usage);
    return result < 0 && result != -EBUSY ? explain(store, LEDGER_NAME, result, error) : 0;
}

void store_recount(struct store *store)
{
    AUTO(close) int ledger_fd = lock_ledger(store);

    if (ledger_fd >= 0 && read_ledger(store, ledger_fd) == 0 &&
        store_measure(&store->dir, &store->usage) == 0)
        write_ledger(store, ledger_fd, store->usage);
}

void store_set_patience(struct store *store, uint64_t ns)
{
    store->lock_patience_ns = ns;
}

int store_new(const char *dir, uint64_t max_bytes, struct store **ret_store, struct error *error)
{
    AUTO(store_free) struct store *store = calloc(1, sizeof(*store));

    if (!store)
        return error_no_memory(error);
    *store = (struct store){.path = strdup(dir),
                            .dir.fd = -1,
                            .given_max_bytes = max_bytes,
                            .lock_patience_ns = LOCK_PATIENCE_NS};
    if (!store->path)
        return error_no_memory(error);
    *ret_store = TAKE(store);
    return 0;
}

int store_open(const char *dir, uint64_t max_bytes, struct store **ret_store, struct error *error)
{
    AUTO(store_free) struct store *store = NULL;
    int result = store_new(dir, max_bytes, &store, error);

    if (result < 0)
        return result;
    result = store_dir_open(&store->dir, dir);
    result = result < 0 ? explain(store, "", result, error) : prove_writable(store, error);
    if (result == 0)
        *ret_store = TAKE(store);
    return result;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    store_dir_close(&store->dir);
    free(store->path);
    free(store);
}

static bool ends_mid_line(int fd, off_t size)
{
    char last = '\n';

    return size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
}

static int write_line(struct store *store, int ledger_fd, const char *name, const char *line,
                      size_t size)
{
    struct stat status;
    AUTO(close) int fd = store_dir_open_file(&store->dir, name, &status);

    if (fd < 0)
        return fd;
    size_t mend = ends_mid_line(fd, status.st_size);
    struct store_usage after = {store->usage.bytes + mend + size,
                                store->usage.files + (status.st_size == 0)};
    int result = write_ledger(store, ledger_fd, after)
                     ?: write_at(fd, "\n", mend, status.st_size)
                     ?: write_at(fd, line, size, status.st_size + mend);
    if (result == 0) {
        store->usage = after;
        return 0;
    }
    if ((status.st_size ? ftruncate(fd, status.st_size) : unlinkat(store->dir.fd, name, 0)) == 0)
        write_ledger(store, ledger_fd, store->usage);
    return result;
}

static int append_line(struct store *store, const struct trace_id *run, int64_t slice,
                       const char *line, size_t size, struct error *error)
{
    /* One more byte, in case a cut line must be ended first. */
    struct store_file next = {.run = *run, .slice = slice, .size = size + 1};
    struct store_name name = store_name_of(run, slice);
    AUTO(close) int ledger_fd = lock_ledger(store);
    int result = ledger_fd < 0 ? ledger_fd : read_ledger(store, ledger_fd);

    if (result < 0)
        return explain(store, LEDGER_NAME, result, error);
    uint64_t max_bytes = max_bytes_of(store), limit = MIN(max_bytes, STORE_MAX_LINE_BYTES);
    if (size >= limit)
        return error_set(error, -EMSGSIZE,
                         "a span of %zu bytes does not fit the store %s, whose limit is %" PRIu64,
                         size, store->path, limit);
    if (!store_has_room(&store->usage, max_bytes, next.size))
        result = store_make_room(&store->dir, max_bytes, &next, &store->usage, &store->evictions);
    if (result == 0)
        result = write_line(store, ledger_fd, name.text, line, size);
    return result < 0 ? explain(store, name.text, result, error) : 0;
}

int store_append(struct store *store, const struct trace_id *run, int64_t slice,
                 const struct span *span, struct error *error)
{
    AUTO_ARENA arena = {0};
    const ProtobufCMessage *request = encode_span(&arena, span, NULL);
    AUTO(free) char *line = NULL;
    size_t size = 0;
    int result = !request || otlp_json_encode(request, &line, &size) < 0
                     ? error_no_memory(error)
                     : append_line(store, run, slice, line, size, error);

    store->written_bytes += result == 0 ? size : 0;
    store->failed_writes += result < 0;
    return result;
}

static bool is_denied(int dir_fd, const char *name, int mode)
{
    return faccessat(dir_fd, name, mode, AT_EACCESS) < 0 && errno == EACCES;
}

bool store_is_permitted(const struct store *store)
{
    AUTO(free) struct store_file *files = NULL;
    size_t count = 0;

    if (is_denied(AT_FDCWD, store->path, R_OK | W_OK | X_OK) ||
        is_denied(store->dir.fd, LEDGER_NAME, R_OK | W_OK))
        return false;
    store_dir_list(store->dir.fd, NULL, &files, &count);
    for (size_t i = 0; i < count; i++)
        if (is_denied(store->dir.fd, store_name_of(&files[i].run, files[i].slice).text,
                      R_OK | W_OK))
            return false;
    return true;
}

const char *store_path(const struct store *store)
{
    return store->path;
}

bool store_lacks(const struct store *store, const struct trace_id *run, int64_t slice)
{
    struct stat status;

    return fstatat(store->dir.fd, store_name_of(run, slice).text, &status, AT_SYMLINK_NOFOLLOW) <
               0 &&
           errno == ENOENT;
}

struct store_totals store_totals(const struct store *store)
{
    const struct store_evictions *evicted = &store->evictions;

    return (struct store_totals){store->usage.bytes,   max_bytes_of(store),
                                 store->written_bytes, evicted->slice_bytes + evicted->run_bytes,
                                 evicted->run_bytes,   store->failed_writes};
}

void store_add_health(struct store_totals totals, struct arena *arena, struct metric_set *metrics)
{
    static const struct metric size = METRIC_LEVEL_OF("runprobe.agent.store.size", "By",
                                                      "Size of the local store"),
                               limit = METRIC_LEVEL_OF("runprobe.agent.store.limit", "By",
                                                       "Cap on the local store"),
                               evicted = METRIC_COUNT_OF("runprobe.agent.store.evicted", "By",
                                                         "Spans removed to stay under the cap"),
                               failed = METRIC_COUNT_OF("runprobe.agent.store.failed_writes",
                                                        "{span}", "Spans that could not be stored");

    metric_set_put(arena, metrics, &size, totals.bytes, NULL);
    metric_set_put(arena, metrics, &limit, totals.max_bytes, NULL);
    metric_set_put(arena, metrics, &evicted, totals.evicted_bytes - totals.evicted_run_bytes,
                   LABELS("runprobe.trace.kind", "slice"));
    metric_set_put(arena, metrics, &evicted, totals.evicted_run_bytes,
                   LABELS("runprobe.trace.kind", "run"));
    metric_set_put(arena, metrics, &failed, totals.failed_writes, NULL);
}
