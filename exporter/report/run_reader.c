/* The run trace tells which pods there are, and it or their own traces what time they cover. */
#include "exporter/report/run_reader.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/report/run_reading.h"
#include "exporter/rules/yields.h"

enum {
    MAX_RUN_SPANS = 1000000,
    MAX_COUNTED_PODS = 16 * SUMMARY_MAX_REPLICAS,
};

void reader_done(struct reader *reader)
{
    HASH_CLEAR(hh, reader->pods);
    arena_done(&reader->arena);
}

static void note_tenant(struct reader *reader, const struct span *span)
{
    struct tenant tenant = tenant_of(span);

    for (size_t i = 0; i < reader->tenant_count; i++)
        if (strcmp(reader->tenants[i].cluster, tenant.cluster) == 0 &&
            strcmp(reader->tenants[i].namespace, tenant.namespace) == 0)
            return;
    if (reader->tenant_count < MAX_TENANTS)
        reader->tenants[reader->tenant_count++] =
            (struct tenant){arena_text(&reader->arena, tenant.cluster),
                            arena_text(&reader->arena, tenant.namespace)};
}

static int refuse_mix(const struct reader *reader, struct error *error)
{
    char names[360] = "";

    for (size_t i = 0; i < reader->tenant_count; i++) {
        const struct tenant *tenant = &reader->tenants[i];
        size_t used = strlen(names);

        snprintf(names + used, sizeof(names) - used, "%s%s%s%s%s", i ? ", " : "",
                 tenant->namespace[0] ? "namespace " : "no namespace", tenant->namespace,
                 tenant->cluster[0] ? " of cluster " : "", tenant->cluster);
    }
    return error_set(error, -ENOTUNIQ,
                     "this run id is in more than one place (%s); choose one with --namespace "
                     "and --cluster-name, or as ID@NAMESPACE",
                     names);
}

static struct pod *add_pod(struct reader *reader, const struct span *span)
{
    struct pod *pod = HASH_COUNT(reader->pods) < MAX_COUNTED_PODS
                          ? arena_alloc(&reader->arena, sizeof(*pod))
                          : NULL;

    if (!pod)
        return NULL;
    *pod = (struct pod){arena_text(&reader->arena, span_pod_key(span)), reader->asked,
                        .start_ns = span->start_ns};
    HASH_ADD_KEYPTR(hh, reader->pods, pod->key, strlen(pod->key), pod);
    reader->arena.failed |= !pod->hh.tbl;
    return pod;
}

static void note_coverage(struct reader *reader, const struct span *span)
{
    struct pod *pod = reader_pod_of(reader, span) ?: add_pod(reader, span);
    bool last = attrs_bool(&span->attrs, "runprobe.span.last");
    uint64_t windows = MAX(attrs_int(&span->attrs, "runprobe.span.windows", 1), 1);
    struct stretch *covered;

    if (!pod)
        return;
    reader_note_slurm_span(reader, pod, span);
    pod->start_ns = MIN(pod->start_ns, span->start_ns);
    pod->end_ns = MAX(pod->end_ns, span->end_ns);
    pod->ended = span->end_ns == pod->end_ns ? last : pod->ended;
    pod->has_entry |= span_is_entry(span);
    if (span_is_entry(span) ||
        !(covered = ARENA_APPEND(&reader->arena, pod->covered, pod->covered_count)))
        return;
    *covered =
        (struct stretch){span->start_ns, span->end_ns, span_is_digest(span), last, span->span_id};
    pod->own_trace_seen |= !trace_id_equal(&span->trace_id, &reader->query->run);
    pod->window_ns = MAX(pod->window_ns, (span->end_ns - span->start_ns) / windows);
}

static int visit_home_span(void *context, const struct span *span)
{
    struct reader *reader = context;
    const struct run_query *query = reader->query;

    reader->saw_a_span = true;
    if (!query_chooses(query, span) ||
        (reader->earlier_job_end_ns && span->end_ns <= reader->earlier_job_end_ns))
        return 0;
    note_tenant(reader, span);
    if (span->end_ns >= span->start_ns && reader->run_spans++ < MAX_RUN_SPANS)
        note_coverage(reader, span);
    if (query_is_zoomed(query) &&
        (span_is_digest(span) || !query_overlaps(query, span->start_ns, span->end_ns)))
        return 0;
    return summary_add_span(reader->summary, span);
}

bool reader_awaits_own_trace(const struct reader *reader, const struct pod *pod)
{
    return pod->has_entry && !pod->own_trace_seen &&
           query_overlaps(reader->query, pod->start_ns, pod->ended ? pod->end_ns : UINT64_MAX);
}

static int read_own_trace(struct reader *reader, struct pod *pod, struct error *error)
{
    pod_trace_id(&reader->query->run, pod->key, &pod->home);
    int result =
        reader_read(reader, &pod->home, RUN_TRACE, visit_home_span, &reader->damaged, error);

    /* Its slices may still be there. */
    if (!pod->covered_count && ARENA_APPEND(&reader->arena, pod->covered, pod->covered_count))
        pod->covered[0] = (struct stretch){pod->start_ns, .end_ns = pod->start_ns};
    return result == -ENOENT ? 0 : result;
}

/* Of several jobs with one id, the latest; a range chooses for itself. */
static int read_run_trace(struct reader *reader, struct error *error)
{
    int result = reader_read(reader, &reader->query->run, RUN_TRACE, visit_home_span,
                             &reader->damaged, error);
    uint64_t end_ns = result < 0 || query_is_zoomed(reader->query) || reader->tenant_count > 1
                          ? 0
                          : reader_end_of_earlier_job(reader);

    if (!end_ns)
        return result;
    reader_done(reader);
    summary_done(reader->summary);
    *reader = (struct reader){reader->source, reader->query, reader->summary,
                              .earlier_job_end_ns = end_ns};
    reader->summary->earlier_job_end_ns = end_ns;
    return reader_read(reader, &reader->query->run, RUN_TRACE, visit_home_span, &reader->damaged,
                       error);
}

int reader_read_homes(struct reader *reader, size_t most, size_t sample, struct error *error)
{
    int result = read_run_trace(reader, error);
    size_t left = 0;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        left += reader_awaits_own_trace(reader, pod);
    left = reader->own_traces = reader->tenant_count > 1 ? 0 : left > most ? sample : left;
    for (struct pod *pod = reader->pods; result == 0 && pod && left; pod = pod->hh.next) {
        if (!reader_awaits_own_trace(reader, pod))
            continue;
        result = read_own_trace(reader, pod, error);
        reader_note_progress(reader, --left);
    }
    return result;
}

static int visit_balance_span(void *context, const struct span *span)
{
    const struct reader *reader = context;

    return query_chooses(reader->query, span) ? summary_add_span(reader->summary, span) : 0;
}

/* Only a run that was short of a resource can have yielded, so the others are spared the request.
 */
static int read_balance(struct reader *reader, struct error *error)
{
    const struct summary *summary = reader->summary;
    uint64_t lost_ns = 0;

    for (size_t i = 0; i < summary->replica_count; i++)
        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            if (yields_may_explain(cause))
                lost_ns |= sum_cost(&summary->replicas[i].sum, cause)[ESTIMATE_LIKELY];
    int result = lost_ns ? reader_read(reader, &reader->query->run, BALANCE_SLICE,
                                       visit_balance_span, &reader->damaged, error)
                         : 0;
    return result == -ENOENT ? 0 : result;
}

int reader_explain_unreadable(const struct reader *reader, struct error *error)
{
    if (reader->summary->replica_count)
        return 0;
    if (reader->summary->newest_schema > SPAN_SCHEMA)
        return error_set(error, -ENOTSUP,
                         "this run was recorded by a newer runprobe (schema %" PRId64
                         "; this one reads %d); upgrade to read it",
                         reader->summary->newest_schema, SPAN_SCHEMA);
    if (reader->damaged && !reader->saw_a_span)
        return error_set(error, -EUCLEAN,
                         "this run was recorded, but all its spans (%zu) are damaged, as by a "
                         "crash or a full disk",
                         reader->damaged);
    return 0;
}

/* A pod with no window in a range is not absent. */
static size_t count_absent(const struct reader *reader)
{
    size_t pods = 0;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        pods += !query_is_zoomed(reader->query) || reader_awaits_own_trace(reader, pod);
    return query_is_zoomed(reader->query) ? pods : pods - MIN(pods, reader->summary->replica_count);
}

int reader_read_the_rest(struct reader *reader, struct error *error)
{
    struct summary *summary = reader->summary;
    int result = reader_read_slices(reader, error)
                     ?: read_balance(reader, error) ?: reader_explain_unreadable(reader, error);

    if (result < 0)
        return result;
    summary->unreadable_spans += reader->damaged;
    summary->zoomed = query_is_zoomed(reader->query);
    summary->absent_pods = count_absent(reader);
    summary_finish(summary);
    return 0;
}

int run_read(struct span_source *source, const struct run_query *query, struct summary *summary,
             struct error *error)
{
    AUTO_READER reader = {source, query, .summary = summary};
    int result = reader_read_homes(&reader, SUMMARY_MAX_REPLICAS, SUMMARY_MAX_REPLICAS, error);

    if (result == 0)
        result = reader.tenant_count > 1 ? refuse_mix(&reader, error)
                                         : reader_read_the_rest(&reader, error);
    if (result < 0)
        return result;
    if (summary->replica_count)
        return 0;
    if (summary->absent_pods)
        return error_set(error, -ENODATA,
                         "%s names this run's pods but lacks their traces: they are still on "
                         "their way, were sampled out, or have expired",
                         source->name);
    if (reader.pods && query_is_zoomed(query))
        return error_set(error, -EDOM, "nothing of the run was recorded between --from and --to");
    return error_set(error, -ENOENT, "no such run in %s", source->name);
}
