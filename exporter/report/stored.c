#include "exporter/report/stored.h"

#include <string.h>

#include "exporter/otlp/store_reader.h"

int stored_run_read(const char *const *dirs, const struct trace_id *run, struct summary *summary,
                    struct error *error)
{
    for (; *dirs; dirs++) {
        size_t bad_lines = 0;
        int result = store_read_trace(*dirs, run, STORE_RUN_TRACE, summary_add_span, summary,
                                      &bad_lines, error);

        if (result == -ENOMEM)
            return error_no_memory(error);
        if (result < 0 && result != -ENOENT)
            return result;
        summary->unreadable_spans += bad_lines;
    }
    summary_finish(summary);
    return 0;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct trace_id));
}

static int list_ids(const char *const *dirs, struct arena *arena, struct trace_id **ids,
                    size_t *count, struct error *error)
{
    for (; *dirs; dirs++) {
        AUTO(free) struct trace_id *found = NULL;
        size_t found_count = 0;
        int result = store_list_runs(*dirs, &found, &found_count, error);

        if (result < 0)
            return result;
        for (size_t i = 0; i < found_count; i++) {
            struct trace_id *id = ARENA_APPEND(arena, *ids, *count);
            if (!id)
                return error_no_memory(error);
            *id = found[i];
        }
    }
    if (*count > 1)
        qsort(*ids, *count, sizeof(**ids), compare_ids);
    return 0;
}

static int newer_first(const void *a, const void *b)
{
    const struct run_outline *left = a, *right = b;

    return (left->start_ns < right->start_ns) - (left->start_ns > right->start_ns);
}

int stored_runs_list(const char *const *dirs, struct arena *arena, struct run_outline **ret_runs,
                     size_t *ret_count, struct error *error)
{
    struct run_outline *runs = NULL, *run;
    struct trace_id *ids = NULL;
    size_t id_count = 0, count = 0;
    int result = list_ids(dirs, arena, &ids, &id_count, error);

    for (size_t i = 0; result == 0 && i < id_count; i++) {
        AUTO_SUMMARY summary = {0};

        if (i > 0 && compare_ids(&ids[i - 1], &ids[i]) == 0)
            continue;
        result = stored_run_read(dirs, &ids[i], &summary, error);
        if (result < 0 || !summary.replica_count || !(run = ARENA_APPEND(arena, runs, count)))
            continue;
        *run = summary.outline;
        run->run = (struct attrs){0};
        attrs_set_all(arena, &run->run, &summary.outline.run);
    }
    if (result < 0 || arena->failed)
        return result ?: error_no_memory(error);
    if (count > 1)
        qsort(runs, count, sizeof(*runs), newer_first);
    *ret_runs = runs;
    *ret_count = count;
    return 0;
}
