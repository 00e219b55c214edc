#include "exporter/report/source_store.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "exporter/otlp/store_dir.h"
#include "exporter/otlp/store_reader.h"

struct stores {
    struct span_source source;
    const char **dirs;
    size_t count;
    const char *const *pods; /* see source_store_narrow() */
    char name[400];
    struct arena arena;
};

struct listed_run {
    struct trace_id id;
    uint64_t written_ns;
};

static bool names_a_pod(const char *line, const char *const *pods)
{
    for (; *pods; pods++)
        if (strstr(line, *pods))
            return true;
    return false;
}

static FILE *open_plain_file(const char *path)
{
    AUTO(close) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    FILE *file =
        fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? fdopen(fd, "r") : NULL;

    if (file)
        fd = -1;
    return file;
}

/* Searching a line costs far less than decoding it. */
static int read_lines_of(FILE *file, const char *const *pods, span_visitor visitor, void *context,
                         size_t *bad_lines, struct error *error)
{
    AUTO(free) char *line = malloc(STORE_MAX_LINE_BYTES);

    if (!line)
        return error_no_memory(error);
    while (fgets(line, STORE_MAX_LINE_BYTES, file)) {
        int result = names_a_pod(line, pods)
                         ? otlp_json_decode_spans(line, strlen(line), visitor, context, error)
                         : 0;
        if (result != 0 && result != -EBADMSG)
            return result;
        *bad_lines += result == -EBADMSG;
    }
    return ferror(file) ? error_set(error, -EIO, "cannot read the store: %s", strerror(errno)) : 0;
}

static int read_trace(struct span_source *source, const struct trace_id *run, int64_t slice,
                      span_visitor visitor, void *context, size_t *damaged, struct error *error)
{
    const struct stores *stores = (struct stores *)source;
    bool found = false;

    for (size_t i = 0; i < stores->count; i++) {
        size_t bad_lines = 0;
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/%s", stores->dirs[i], store_name_of(run, slice).text);
        AUTO(fclose) FILE *file = stores->pods ? open_plain_file(path) : NULL;
        int result = file ? read_lines_of(file, stores->pods, visitor, context, &bad_lines, error)
                          : store_read_trace(stores->dirs[i], run, slice, visitor, context,
                                             &bad_lines, error);

        if (result != 0 && result != -ENOENT)
            return result;
        found |= result == 0;
        *damaged += bad_lines;
    }
    return found ? 0 : error_set(error, -ENOENT, "no such trace in %s", source->name);
}

void source_store_narrow(struct span_source *source, const char *const *pods)
{
    if (source->read_trace == read_trace)
        ((struct stores *)source)->pods = pods;
}

static uint64_t last_written_ns(const char *dir, const struct trace_id *run)
{
    char path[PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s/%s", dir, store_name_of(run, STORE_RUN_TRACE).text);
    if (lstat(path, &status) < 0)
        return 0;
    return status.st_mtim.tv_sec * UINT64_C(1000000000) + status.st_mtim.tv_nsec;
}

static int by_id(const void *left, const void *right)
{
    const struct listed_run *a = left, *b = right;

    return memcmp(&a->id, &b->id, sizeof(a->id)) ?: COMPARE(b->written_ns, a->written_ns);
}

static int latest_first(const void *left, const void *right)
{
    const struct listed_run *a = left, *b = right;

    return COMPARE(b->written_ns, a->written_ns) ?: by_id(a, b);
}

static int add_runs_of(const char *dir, size_t max, struct arena *arena, struct listed_run **runs,
                       size_t *count, struct error *error)
{
    AUTO(free) struct trace_id *ids = NULL;
    size_t id_count = 0;
    int result = store_list_runs(dir, &ids, &id_count, error);

    for (size_t i = 0; result == 0 && i < MIN(id_count, max); i++) {
        struct listed_run *run = ARENA_APPEND(arena, *runs, *count);
        if (!run)
            return error_no_memory(error);
        *run = (struct listed_run){ids[i], last_written_ns(dir, &ids[i])};
    }
    return result;
}

/* Returns how many are left. */
static size_t order_runs(struct listed_run *runs, size_t count)
{
    size_t kept = 0;

    if (count == 0)
        return 0;
    qsort(runs, count, sizeof(*runs), by_id);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || memcmp(&runs[kept - 1].id, &runs[i].id, sizeof(runs->id)) != 0)
            runs[kept++] = runs[i];
    qsort(runs, kept, sizeof(*runs), latest_first);
    return kept;
}

static int list_runs(struct span_source *source, size_t max, struct trace_id **ret_runs,
                     size_t *ret_count, struct error *error)
{
    const struct stores *stores = (struct stores *)source;
    AUTO_ARENA arena = {0};
    struct listed_run *runs = NULL;
    size_t count = 0;

    for (size_t i = 0; i < stores->count; i++) {
        int result = add_runs_of(stores->dirs[i], max, &arena, &runs, &count, error);
        if (result < 0)
            return result;
    }
    count = order_runs(runs, count);
    struct trace_id *ids = calloc(count + 1, sizeof(*ids));
    if (!ids)
        return error_no_memory(error);
    for (size_t i = 0; runs && i < count; i++)
        ids[i] = runs[i].id;
    *ret_runs = ids;
    *ret_count = MIN(count, max);
    return 0;
}

static void free_stores(struct span_source *source)
{
    arena_done(&((struct stores *)source)->arena);
    free(source);
}

/* Not arena_text(), which would change a path that is not UTF-8. */
static void add_dir(struct stores *stores, const char *dir)
{
    size_t size = strlen(dir) + 1, used = strlen(stores->name);
    char *copy = arena_alloc(&stores->arena, size);
    const char **added = ARENA_APPEND(&stores->arena, stores->dirs, stores->count);

    if (copy && added)
        *added = memcpy(copy, dir, size);
    snprintf(stores->name + used, sizeof(stores->name) - used, "%s%s", used ? " or " : "", dir);
}

int source_store_new(const char *const *dirs, struct span_source **ret_source)
{
    struct stores *stores = calloc(1, sizeof(*stores));

    if (!stores)
        return -ENOMEM;
    stores->source.read_trace = read_trace;
    stores->source.list_runs = list_runs;
    stores->source.free = free_stores;
    stores->source.name = stores->name;
    for (; *dirs; dirs++)
        add_dir(stores, *dirs);
    if (stores->arena.failed) {
        free_stores(&stores->source);
        return -ENOMEM;
    }
    *ret_source = &stores->source;
    return 0;
}
