/* Files are searched, not decoded: a full store has tens of thousands, and its lock is held. */
#include "exporter/store/rank.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "exporter/base/clock.h"
#include "exporter/store/lines.h"
#include "exporter/store/unsent.h"

/* Twice the longest window. */
#define SILENCE_OF_THE_DEAD_NS (2 * 3600 * NS_PER_S)

enum { RESOURCE_BYTES = 4096, MAX_OPEN_PODS = 256 };

/* A hash of the attribute's value, or 0. */
static uint32_t hash_of(const char *line, size_t size, const char *key)
{
    size_t length = 0;
    const char *value = store_line_find(line, size, key, &length);

    return value ? crc32(0, (const Bytef *)value, length) : 0;
}

static uint32_t namespace_of(int dir_fd, const struct store_file *file)
{
    char start[RESOURCE_BYTES];
    AUTO(close)
    int fd = openat(dir_fd, store_name_of(&file->run, file->slice).text,
                    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = read(fd, start, sizeof(start));

    return hash_of(start, MAX(size, 0), "k8s.namespace.name");
}

static bool every_pod_has_ended(int dir_fd, const struct trace_id *run)
{
    __attribute__((cleanup(store_lines_done))) struct store_lines lines = {0};
    uint32_t open_pods[MAX_OPEN_PODS + 1];
    size_t open_count = 0, size, length;
    const char *line;

    if (store_lines_open_at(&lines, dir_fd, store_name_of(run, RUN_TRACE).text) < 0)
        return false;
    while (open_count < MAX_OPEN_PODS && store_lines_next(&lines, &line, &size) > 0) {
        const char *last = store_line_find(line, size, "runprobe.span.last", &length);
        uint32_t pod =
            hash_of(line, size, "k8s.pod.uid") ?: hash_of(line, size, "runprobe.span.recording");
        size_t at = 0;

        for (open_pods[open_count] = pod; open_pods[at] != pod;)
            at++;
        open_count += at == open_count;
        if (last && last[0] == 't')
            open_pods[at] = open_pods[--open_count];
    }
    return open_count == 0;
}

static bool is_same_run(const struct store_file *a, const struct store_file *b)
{
    return memcmp(&a->run, &b->run, sizeof(a->run)) == 0;
}

static bool is_unsent(const struct unsent *backlog, const struct store_file *file)
{
    return unsent_find(backlog, &(struct unsent_key){file->run, .slice = file->slice});
}

/* The rest of a run cannot be read without its run trace, so that is worth as much as any. */
static void rank_run(int dir_fd, const struct unsent *backlog, const struct store_file *next,
                     struct ranked_file *files, size_t count)
{
    uint32_t namespace = namespace_of(dir_fd, &files->file);
    uint64_t written_ns = 0;
    bool any_unsent = false;

    for (size_t i = 0; i < count; i++) {
        written_ns = MAX(written_ns, files[i].file.written_ns);
        any_unsent |= is_unsent(backlog, &files[i].file);
    }
    bool being_written = is_same_run(&files->file, next);
    bool live = being_written || (written_ns + SILENCE_OF_THE_DEAD_NS > clock_wall_ns() &&
                                  !every_pod_has_ended(dir_fd, &files->file.run));

    for (struct ranked_file *ranked = files; ranked < files + count; ranked++) {
        bool is_slice = ranked->file.slice != RUN_TRACE;
        bool unsent = is_slice ? is_unsent(backlog, &ranked->file) : any_unsent;

        ranked->namespace = namespace;
        if (!live)
            ranked->worth = unsent ? WORTH_FINISHED_UNSENT : WORTH_FINISHED;
        else if (!is_slice || (being_written && ranked->file.slice == next->slice))
            ranked->worth = WORTH_LIVE_TRACE;
        else
            ranked->worth = unsent ? WORTH_LIVE_UNSENT_SLICE : WORTH_LIVE_SLICE;
    }
}

static int by_run(const void *left, const void *right)
{
    const struct store_file *a = left, *b = right;

    return memcmp(&a->run, &b->run, sizeof(a->run)) ?: COMPARE(a->slice, b->slice);
}

static int first_to_go(const void *left, const void *right)
{
    const struct ranked_file *a = left, *b = right;

    return COMPARE(a->worth, b->worth)
               ?: COMPARE(b->namespace_holds, a->namespace_holds)
               ?: COMPARE(a->file.slice < 0, b->file.slice < 0)
               ?: COMPARE(a->file.written_ns, b->file.written_ns)
               ?: COMPARE(a->file.slice, b->file.slice);
}

static int by_namespace(const void *left, const void *right)
{
    const struct ranked_file *a = left, *b = right;

    return COMPARE(a->namespace, b->namespace) ?: first_to_go(a, b);
}

/* In files if it is their number that fills the store, and else in bytes. */
static void weigh_namespaces(struct ranked_file *files, size_t count)
{
    qsort(files, count, sizeof(*files), by_namespace);
    for (size_t i = count; i-- > 0;) {
        bool more = i + 1 < count && files[i + 1].namespace == files[i].namespace;

        files[i].namespace_holds = (count >= STORE_MAX_FILES ? 1 : files[i].file.size) +
                                   (more ? files[i + 1].namespace_holds : 0);
    }
}

struct ranked_file *store_rank_files(int dir_fd, struct store_file *files, size_t count,
                                     const struct store_file *next)
{
    struct ranked_file *ranked = calloc(count + 1, sizeof(*ranked));
    struct unsent backlog;

    if (!ranked)
        return NULL;
    unsent_read_all(&backlog, dir_fd);
    qsort(files, count, sizeof(*files), by_run);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && is_same_run(&files[first], &files[end]); end++)
            ranked[end].file = files[end];
        rank_run(dir_fd, &backlog, next, &ranked[first], end - first);
    }
    unsent_done(&backlog);
    weigh_namespaces(ranked, count);
    qsort(ranked, count, sizeof(*ranked), first_to_go);
    return ranked;
}
