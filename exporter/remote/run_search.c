#include "exporter/remote/run_search.h"

#include <sys/param.h>

static struct found_run *run_of(struct run_search *search, const char *run_id, uint64_t start_ns)
{
    struct trace_id trace;

    search->name_trace(run_id, trace.bytes);
    /* Backwards, because a run's spans come together. */
    for (size_t at = search->count; at > 0; at--)
        if (trace_id_equal(&search->runs[at - 1].trace, &trace))
            return &search->runs[at - 1];
    struct found_run *run = ARENA_APPEND(&search->arena, search->runs, search->count);
    if (run)
        *run =
            (struct found_run){trace, arena_text(&search->arena, run_id), .earliest_ns = start_ns};
    return run;
}

int run_search_add(struct run_search *search, const char *run_id, uint64_t start_ns)
{
    struct found_run *run = run_id[0] ? run_of(search, run_id, start_ns) : NULL;

    if (run) {
        search->count_in_pass += run->hits++ == 0 || run->pass != search->pass;
        run->pass = search->pass;
        run->earliest_ns = MIN(run->earliest_ns, start_ns);
        run->latest_ns = MAX(run->latest_ns, start_ns);
    }
    return search->arena.failed ? -ENOMEM : 0;
}

uint64_t run_search_end_s(const struct run_search *search, uint64_t skew_s)
{
    return MIN(clock_wall_ns() / NS_PER_S + skew_s,
               (search->filter->until_ns ?: UINT64_MAX) / NS_PER_S + 1);
}

void run_search_next_pass(struct run_search *search)
{
    search->pass++;
    search->count_in_pass = 0;
}

void run_search_done(struct run_search *search)
{
    arena_done(&search->arena);
}
