#include "exporter/store/source.h"

#include <fcntl.h>
#include <sys/param.h>

#include "exporter/otlp/json_decode.h"
#include "exporter/store/card_box.h"
#include "exporter/store/lines.h"

struct stores {
    struct span_source source;
    const char **dirs;
    size_t count;
    char name[400];
    struct card_box *cards; /* optional */
    struct arena arena;
};

struct reading {
    span_visitor visitor;
    void *context;
    int visitor_result;
};

static int cannot_read(const char *dir, int code, struct error *error)
{
    if (code == -ENOMEM)
        return error_no_memory(error);
    return error_set(error, code == -EACCES ? -EPERM : code, "cannot read the store %s: %s; %s",
                     dir, strerror(-code),
                     code == -EACCES ? "run as its owner, or with sudo" : "check --store");
}

static int visit(void *context, const struct span *span)
{
    struct reading *reading = context;

    return reading->visitor_result = reading->visitor(reading->context, span);
}

/* Searching a line costs far less than decoding it. */
static bool is_wanted(const char *line, size_t size, const char *const *pods)
{
    while (pods && *pods && !memmem(line, size, *pods, strlen(*pods)))
        pods++;
    return !pods || *pods;
}

static int read_file(const char *dir, const char *name, const char *const *pods,
                     struct reading *reading, size_t *damaged)
{
    __attribute__((cleanup(store_lines_done))) struct store_lines lines = {0};
    int result = store_lines_open(&lines, dir, name);
    const char *line;
    size_t size;

    while (result == 0 && (result = store_lines_next(&lines, &line, &size)) > 0) {
        result = is_wanted(line, size, pods)
                     ? otlp_json_decode_spans(line, size, visit, reading, NULL)
                     : 0;
        if ((result == -EBADMSG || result == -EMSGSIZE) && !reading->visitor_result) {
            ++*damaged;
            result = 0;
        }
    }
    *damaged += lines.long_lines;
    return result;
}

static int read_trace(struct span_source *source, const struct trace_id *run, int64_t slice,
                      span_visitor visitor, void *context, size_t *damaged, struct error *error)
{
    const struct stores *stores = (struct stores *)source;
    struct reading reading = {visitor, .context = context};
    bool found = false;

    for (size_t i = 0; i < stores->count; i++) {
        int result = read_file(stores->dirs[i], store_name_of(run, slice).text, source->only_pods,
                               &reading, damaged);

        if (reading.visitor_result)
            return reading.visitor_result;
        if (result < 0 && result != -ENOENT)
            return cannot_read(stores->dirs[i], result, error);
        found |= result == 0;
    }
    return found ? 0 : error_set(error, -ENOENT, "no such trace in %s", source->name);
}

static int latest_first(const void *left, const void *right)
{
    const struct store_file *a = left, *b = right;

    return COMPARE(b->written_ns, a->written_ns) ?: memcmp(&a->run, &b->run, sizeof(a->run));
}

static int by_trace(const void *left, const void *right)
{
    const struct store_file *a = left, *b = right;

    return memcmp(&a->run, &b->run, sizeof(a->run)) ?: COMPARE(a->slice, b->slice) ?: latest_first(a, b);
}

int source_store_list(struct span_source *source, const struct trace_id *run, struct arena *arena,
                      struct store_file **ret_files, size_t *ret_count, struct error *error)
{
    const struct stores *stores = (struct stores *)source;
    struct store_file *all = NULL;
    size_t count = 0, kept = 0;

    for (size_t i = 0; i < stores->count; i++) {
        AUTO(close) int fd = open(stores->dirs[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        AUTO(free) struct store_file *files = NULL;
        size_t found = 0;
        int result = fd < 0 ? -errno : store_dir_list(fd, run, &files, &found);

        if (result < 0 && result != -ENOENT)
            return cannot_read(stores->dirs[i], result, error);
        for (size_t at = 0; at < found && ARENA_APPEND(arena, all, count); at++)
            all[count - 1] = files[at];
    }
    if (count)
        qsort(all, count, sizeof(*all), by_trace);
    for (size_t i = 0; i < count; i++)
        if (!kept || all[i].slice != all[kept - 1].slice ||
            memcmp(&all[i].run, &all[kept - 1].run, sizeof(all->run)) != 0)
            all[kept++] = all[i];
    *ret_files = all;
    *ret_count = kept;
    return arena->failed ? error_no_memory(error) : 0;
}

static int by_run(const void *left, const void *right)
{
    const struct run_hit *a = left, *b = right;

    return memcmp(&a->run, &b->run, sizeof(a->run)) ?: COMPARE(a->start_ns, b->start_ns);
}

static void keep_each_once(struct run_hits *hits)
{
    size_t count = TAKE_OR(hits->count, 0);

    qsort(hits->items, count, sizeof(*hits->items), by_run);
    for (size_t i = 0; i < count; i++)
        if (!i || !trace_id_equal(&hits->items[i].run, &hits->items[hits->count - 1].run))
            hits->items[hits->count++] = hits->items[i];
}

struct finding {
    int dir_fd;
    struct card_box *cards;
    const struct run_filter *filter;
    struct arena *arena;
    struct run_hits *hits;
};

static int test_file(void *context, const char *name)
{
    const struct finding *finding = context;
    struct run_hits *hits = finding->hits;
    struct store_card card;
    struct trace_id run;
    int64_t slice;

    if (!store_name_parse(name, &run, &slice) || slice != RUN_TRACE)
        return 0;
    bool is_there = finding->cards ? card_box_get(finding->cards, finding->dir_fd, name, &card)
                                   : store_card_read(finding->dir_fd, name, finding->filter,
                                                     finding->arena, &card);
    if (is_there && store_card_may_match(&card, finding->filter) &&
        ARENA_APPEND(finding->arena, hits->items, hits->count))
        hits->items[hits->count - 1] =
            (struct run_hit){run, card.start_ns, card.start_ns <= INT64_MAX};
    return hits->count > STORE_MAX_LISTED_FILES ? -E2BIG : 0;
}

static int find_runs(struct span_source *source, const struct run_filter *filter, size_t wanted,
                     struct arena *arena, struct run_hits *ret_hits, struct error *error)
{
    const struct stores *stores = (struct stores *)source;
    int result = 0;

    (void)wanted;
    *ret_hits = (struct run_hits){0};
    if (stores->cards)
        card_box_begin(stores->cards);
    for (size_t i = 0; result == 0 && i < stores->count; i++) {
        AUTO(close) int fd = open(stores->dirs[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct finding finding = {fd, stores->cards, filter, arena, ret_hits};

        result = fd < 0 ? -errno : store_dir_visit(fd, test_file, &finding);
        result = result < 0 && result != -ENOENT ? cannot_read(stores->dirs[i], result, error) : 0;
    }
    if (stores->cards)
        card_box_end(stores->cards);
    if (result < 0)
        return result;
    if (stores->count > 1 && ret_hits->count)
        keep_each_once(ret_hits);
    return arena->failed ? error_no_memory(error) : 0;
}

static uint64_t stamp_run(struct span_source *source, const struct trace_id *run)
{
    const struct stores *stores = (struct stores *)source;
    const int64_t slices[] = {RUN_TRACE, BALANCE_SLICE};
    uint64_t stamp = 0;

    for (size_t i = 0; i < stores->count; i++) {
        AUTO(close) int fd = open(stores->dirs[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct stat status;

        for (size_t at = 0; at < ARRAY_SIZE(slices); at++)
            if (fstatat(fd, store_name_of(run, slices[at]).text, &status, AT_SYMLINK_NOFOLLOW) == 0)
                stamp += store_stamp_of(&status);
    }
    return stamp;
}

void source_store_keep_cards(struct span_source *source, struct card_box *cards)
{
    ((struct stores *)source)->cards = cards;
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
    stores->source.find_runs = find_runs;
    stores->source.stamp_run = stamp_run;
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
