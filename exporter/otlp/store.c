/*
 * Writers take turns by locking a ledger that holds the store's size, so a shared store keeps to
 * its cap without being listed for each line. The ledger errs high, and eviction corrects it.
 */
#include "exporter/otlp/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "exporter/base/clock.h"
#include "exporter/otlp/encode.h"
#include "exporter/otlp/health.h"
#include "exporter/otlp/json_encode.h"
#include "exporter/otlp/store_evict.h"

#define LEDGER_NAME ".usage"
#define LOCK_PATIENCE_NS (5 * NS_PER_S)

struct store {
    char *path;
    struct store_dir dir;
    uint64_t max_bytes;
    bool made_ledger, lock_is_stuck;
    struct store_usage usage;
    struct store_evictions evictions;
    uint64_t written_bytes, failed_writes;
};

/* A writer that is stopped while it holds the lock delays this one once, not at every line. */
static int wait_for_lock(struct store *store, int fd)
{
    uint64_t deadline_ns = clock_monotonic_ns() + (store->lock_is_stuck ? 0 : LOCK_PATIENCE_NS);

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
    store->made_ledger |= status.st_size == 0;
    return wait_for_lock(store, fd) ?: TAKE_FD(fd);
}

static int read_ledger(struct store *store, int fd)
{
    char text[48] = "", *end = text;

    if (pread(fd, text, sizeof(text) - 1, 0) > 0) {
        store->usage.bytes = strtoull(text, &end, 10);
        store->usage.files = strtoull(end, &end, 10);
    }
    return *end == '\n' ? 0 : store_measure(&store->dir, &store->usage);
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

static int write_ledger(int fd, struct store_usage usage)
{
    char text[48];
    int size =
        snprintf(text, sizeof(text), "%20" PRIu64 " %20" PRIu64 "\n", usage.bytes, usage.files);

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

static int prove_writable(struct store *store, struct error *error)
{
    if (faccessat(store->dir.fd, ".", R_OK | W_OK | X_OK, AT_EACCESS) < 0)
        return explain(store, "", -errno, error);
    AUTO(close) int ledger_fd = lock_ledger(store);
    int result = ledger_fd < 0 ? ledger_fd : store_measure(&store->dir, &store->usage);

    if (result == 0)
        result = write_ledger(ledger_fd, store->usage);
    return result < 0 ? explain(store, LEDGER_NAME, result, error) : 0;
}

int store_new(const char *dir, uint64_t max_bytes, struct store **ret_store, struct error *error)
{
    AUTO(store_free) struct store *store = calloc(1, sizeof(*store));

    if (!store)
        return error_no_memory(error);
    *store = (struct store){.path = strdup(dir), .dir.fd = -1, .max_bytes = max_bytes};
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

void store_set_owner(struct store *store, uid_t uid, gid_t gid)
{
    struct stat status;

    store_dir_set_owner(&store->dir, uid, gid);
    if (!store->made_ledger)
        return;
    AUTO(close) int fd = store_dir_open_file(&store->dir, LEDGER_NAME, &status);
    if (fd >= 0)
        (void)!fchown(fd, uid, gid);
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
    int result = write_ledger(ledger_fd, after)
                     ?: write_at(fd, "\n", mend, status.st_size)
                     ?: write_at(fd, line, size, status.st_size + mend);
    if (result == 0) {
        store->usage = after;
        return 0;
    }
    if ((status.st_size ? ftruncate(fd, status.st_size) : unlinkat(store->dir.fd, name, 0)) == 0)
        write_ledger(ledger_fd, store->usage);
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
    if (!store_has_room(&store->usage, store->max_bytes, next.size))
        result =
            store_make_room(&store->dir, store->max_bytes, &next, &store->usage, &store->evictions);
    if (result == 0)
        result = write_line(store, ledger_fd, name.text, line, size);
    return result < 0 ? explain(store, name.text, result, error) : 0;
}

static int encode_line(const struct store *store, const struct span *span, char **ret_line,
                       size_t *ret_size, struct error *error)
{
    AUTO_ARENA arena = {0};
    const ProtobufCMessage *request = encode_span(&arena, span, NULL);
    uint64_t limit =
        store->max_bytes < STORE_MAX_LINE_BYTES ? store->max_bytes : STORE_MAX_LINE_BYTES;

    if (!request || otlp_json_encode(request, ret_line, ret_size) < 0)
        return error_no_memory(error);
    if (*ret_size >= limit)
        return error_set(error, -EMSGSIZE,
                         "a span of %zu bytes does not fit the store %s, whose limit is %" PRIu64,
                         *ret_size, store->path, limit);
    return 0;
}

int store_append(struct store *store, const struct trace_id *run, int64_t slice,
                 const struct span *span, struct error *error)
{
    AUTO(free) char *line = NULL;
    size_t size = 0;
    int result = encode_line(store, span, &line, &size, error);

    if (result == 0)
        result = append_line(store, run, slice, line, size, error);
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
    return (struct store_totals){store->written_bytes,
                                 store->evictions.slice_bytes + store->evictions.run_bytes};
}

void store_add_health(const struct store *store, struct arena *arena, struct metric_set *metrics)
{
    static const struct health_metric size = {"runprobe.agent.store.size", "By",
                                              "Size of the local store", METRIC_GAUGE},
                                      limit = {"runprobe.agent.store.limit", "By",
                                               "Cap on the local store", METRIC_GAUGE},
                                      evicted = {"runprobe.agent.store.evicted", "By",
                                                 "Spans removed to stay under the cap",
                                                 METRIC_COUNTER},
                                      failed = {"runprobe.agent.store.failed_writes", "{span}",
                                                "Spans that could not be stored", METRIC_COUNTER};

    health_add(arena, metrics, &size, store->usage.bytes, NULL);
    health_add(arena, metrics, &limit, store->max_bytes, NULL);
    health_add(arena, metrics, &evicted, store->evictions.slice_bytes,
               HEALTH_LABELS("runprobe.trace.kind", "slice"));
    health_add(arena, metrics, &evicted, store->evictions.run_bytes,
               HEALTH_LABELS("runprobe.trace.kind", "run"));
    health_add(arena, metrics, &failed, store->failed_writes, NULL);
}
