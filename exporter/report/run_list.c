#include "exporter/report/run_list.h"

#include <sys/param.h>

#include "exporter/base/log.h"

/* Of runs that started together, as a sweep's do, no more are read to find the very last. */
enum { MAX_COMPARED_RUNS = 64 };

struct listing {
    struct span_source *source;
    struct arena *arena;
    struct run_outline *runs;
    size_t count;
};

/* Adds a row if the run is in one place. */
static int list_if_unmixed(struct listing *listing, const struct run_query *query,
                           struct skimmed_run *ret_run, struct error *error)
{
    int result = run_skim(listing->source, query, listing->arena, ret_run, error);

    if (ret_run->tenant_count == 1 && ARENA_APPEND(listing->arena, listing->runs, listing->count))
        listing->runs[listing->count - 1] = ret_run->outline;
    return result;
}

/* A run id that is in several places has a row for each. */
static int list_run(struct listing *listing, const struct run_query *query, struct error *error)
{
    struct skimmed_run all, one;
    int result = list_if_unmixed(listing, query, &all, error);

    for (size_t i = 0; result == 0 && all.tenant_count > 1 && i < all.tenant_count; i++) {
        const char *const namespaces[] = {all.tenants[i].namespace, NULL};
        struct run_query narrow = {query->run, .namespaces = namespaces,
                                   .cluster = all.tenants[i].cluster};

        result = list_if_unmixed(listing, &narrow, &one, error);
    }
    return result;
}

static int newer_first(const void *a, const void *b)
{
    const struct run_outline *left = a, *right = b;

    return (left->start_ns < right->start_ns) - (left->start_ns > right->start_ns);
}

int runs_list(struct span_source *source, const struct run_query *query, size_t max,
              struct arena *arena, struct run_outline **ret_runs, size_t *ret_count,
              struct error *error)
{
    struct listing listing = {source, .arena = arena};
    AUTO(free) struct trace_id *ids = NULL;
    size_t id_count = 0;
    /* A source does not know where a run was, so ask for more than will be shown. */
    size_t asked = (query->namespaces || query->cluster) && max < SIZE_MAX / 8 ? 8 * max : max;
    int result = source->list_runs(source, asked, &ids, &id_count, error);

    for (size_t i = 0; result == 0 && i < id_count && listing.count < max; i++) {
        result = list_run(
            &listing,
            &(struct run_query){ids[i], .namespaces = query->namespaces, .cluster = query->cluster},
            error);
        if (result == -ERANGE) {
            log_warn("a run is not listed: %s", error->text);
            result = 0;
        }
    }
    if (result < 0 || arena->failed)
        return result ?: error_no_memory(error);
    if (listing.count > 1)
        qsort(listing.runs, listing.count, sizeof(*listing.runs), newer_first);
    *ret_runs = listing.runs;
    *ret_count = MIN(listing.count, max);
    return 0;
}

static int later_hit_first(const void *a, const void *b)
{
    const struct run_hit *left = a, *right = b;

    return COMPARE(right->start_ns, left->start_ns)
               ?: memcmp(&left->run, &right->run, sizeof(left->run));
}

int runs_find_newest(struct span_source *source, const struct run_filter *filter,
                     struct arena *arena, struct run_outline *ret_run, struct error *error)
{
    struct run_hit *hits = NULL;
    size_t hit_count = 0, compared = 0;
    bool found = false;
    int result = source->find_runs(source, filter, arena, &hits, &hit_count, error);

    if (hit_count > 1)
        qsort(hits, hit_count, sizeof(*hits), later_hit_first);
    for (size_t i = 0; result == 0 && i < hit_count && compared < MAX_COMPARED_RUNS; i++) {
        const struct run_query query = {hits[i].run, .namespaces = filter->namespaces,
                                        .cluster = filter->cluster};
        struct listing listing = {source, .arena = arena};

        if (found && hits[i].start_ns <= ret_run->start_ns)
            break;
        result = list_run(&listing, &query, error);
        for (size_t at = 0; at < listing.count; at++) {
            const struct run_outline *run = &listing.runs[at];

            if (strcmp(attrs_string(&run->run, "ml.run.name"), filter->name) != 0)
                continue;
            if (!TAKE_OR(found, true) || run->start_ns > ret_run->start_ns)
                *ret_run = *run;
            compared += hits[i].start_ns != UINT64_MAX;
        }
    }
    if (result < 0 || arena->failed)
        return result ?: error_no_memory(error);
    return found ? 0 : error_set(error, -ENOENT, "no run has that name in %s", source->name);
}
