/* What a list needs of a run, from few of its traces. */
#include "exporter/report/run_skim.h"

#include <sys/param.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/report/run_reading.h"

enum {
    MAX_SKIMMED_PODS = 2,
    MAX_JUDGED_PODS = 8, /* with traces of their own */
    MAX_JUDGED_SLICES = 3,
};

static struct run_outline outline_pods(const struct reader *reader)
{
    struct run_outline outline = {.start_ns = UINT64_MAX, .ended = true};

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next) {
        outline.start_ns = MIN(outline.start_ns, pod->start_ns);
        outline.end_ns = MAX(outline.end_ns, pod->end_ns);
        outline.ended &= pod->ended;
    }
    outline.replica_count = HASH_COUNT(reader->pods);
    return outline;
}

static int find_end(struct reader *reader, struct run_outline *outline, struct error *error)
{
    for (struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        if (reader_awaits_own_trace(reader, pod))
            pod_trace_id(&reader->query->run, pod->key, &pod->home);
    int result = reader_find_last_window(reader, error);
    reader->last_heard_ns = outline->end_ns = MAX(outline->end_ns, reader->last_heard_ns);
    return result;
}

/* The most time of any one pod that only slices can hold. */
static uint64_t uncovered_ns(const struct reader *reader)
{
    uint64_t most = 0;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next) {
        uint64_t left = (pod->ended ? pod->end_ns : reader->last_heard_ns) - pod->start_ns;

        for (size_t i = 0; i < pod->covered_count; i++)
            left -= MIN(left, pod->covered[i].end_ns - pod->covered[i].start_ns);
        most = MAX(most, left);
    }
    return most;
}

static bool has_every_home(const struct reader *reader)
{
    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        if (reader_awaits_own_trace(reader, pod))
            return false;
    return true;
}

/* In place of the days of slices that a live run can have, its latest ten minutes. */
static int read_latest(const struct reader *reader, struct skimmed_run *run, struct error *error)
{
    struct run_query query = *reader->query;
    AUTO_SUMMARY latest = {0};

    query.to_ns = run->outline.end_ns;
    query.from_ns = query.to_ns - MIN(SLICE_NS, query.to_ns);
    int result = run_read(reader->source, &query, &latest, error);
    if (result < 0)
        return result == -EDOM ? 0 : result;
    struct attrs names = run->outline.run;
    run->outline.run = (struct attrs){0};
    attrs_set_all(&latest.arena, &run->outline.run, &names);
    summary_done(&run->summary);
    run->summary = TAKE_OR(latest, (struct summary){0});
    run->can_be_judged = true;
    return 0;
}

static int skim_one_tenant(struct reader *reader, enum skim_depth depth, struct skimmed_run *run,
                           struct error *error)
{
    bool is_judged = depth == SKIM_VERDICT && has_every_home(reader);

    run->outline = outline_pods(reader);
    int result = depth == SKIM_START ? 0 : find_end(reader, &run->outline, error);
    run->can_be_judged =
        is_judged && (run->outline.ended || uncovered_ns(reader) <= MAX_JUDGED_SLICES * SLICE_NS);
    if (result == 0 && run->can_be_judged)
        result = reader_read_the_rest(reader, error);
    else
        summary_finish(&run->summary);
    run->outline.run = run->summary.outline.run;
    return result == 0 && is_judged && !run->can_be_judged ? read_latest(reader, run, error)
                                                           : result;
}

int run_skim(struct span_source *source, const struct run_query *query, enum skim_depth depth,
             struct skimmed_run *ret_run, struct error *error)
{
    struct summary *summary = &ret_run->summary;
    AUTO_READER reader = {source, query, .summary = summary};
    int result =
        reader_read_homes(&reader, depth == SKIM_VERDICT ? MAX_JUDGED_PODS : MAX_SKIMMED_PODS,
                          MAX_SKIMMED_PODS, error);
    struct error why;

    if (result == 0 && reader_explain_unreadable(&reader, &why) < 0) {
        char id[2 * sizeof(query->run.bytes) + 1];

        hex_encode(id, query->run.bytes, sizeof(query->run.bytes));
        log_warn("%s is not listed: %s", id, why.text);
    }
    /* In a directory that users share, another's run is none of ours. */
    if (result < 0 || (!summary->replica_count && reader.tenant_count < 2))
        return result == -ENOENT || result == -EPERM ? 0 : result;
    result = reader.tenant_count == 1 ? skim_one_tenant(&reader, depth, ret_run, error) : 0;
    for (size_t i = 0; i < reader.tenant_count; i++)
        ret_run->tenants[i] =
            (struct tenant){arena_text(&summary->arena, reader.tenants[i].cluster),
                            arena_text(&summary->arena, reader.tenants[i].namespace)};
    ret_run->tenant_count = reader.tenant_count;
    return result;
}
