#include "exporter/report/run_reader.h"

int run_read(struct span_source *source, const struct run_query *query, struct summary *summary,
             struct error *error)
{
    size_t damaged = 0;
    int result = source->read_trace(source, &query->run, STORE_RUN_TRACE, summary_add_span, summary,
                                    &damaged, error);

    if (result < 0)
        return result == -ENOMEM ? error_no_memory(error) : result;
    summary->unreadable_spans += damaged;
    summary_finish(summary);
    return summary->replica_count ? 0
                                  : error_set(error, -ENOENT, "no such run in %s", source->name);
}

static int newer_first(const void *a, const void *b)
{
    const struct run_outline *left = a, *right = b;

    return (left->start_ns < right->start_ns) - (left->start_ns > right->start_ns);
}

int runs_list(struct span_source *source, const char *const *namespaces, size_t max,
              struct arena *arena, struct run_outline **ret_runs, size_t *ret_count,
              struct error *error)
{
    struct run_outline *runs = NULL, *run;
    AUTO(free) struct trace_id *ids = NULL;
    size_t id_count = 0, count = 0;
    int result = source->list_runs(source, max, &ids, &id_count, error);

    for (size_t i = 0; result == 0 && i < id_count; i++) {
        AUTO_SUMMARY summary = {0};
        struct run_query query = {ids[i], .namespaces = namespaces};

        if (run_read(source, &query, &summary, error) < 0 ||
            !(run = ARENA_APPEND(arena, runs, count)))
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
