/*
 * The run trace tells which pods there are and which of their time it covers. The rest becomes a
 * list of wanted stretches, and one sweep through the slices, oldest first, fills them.
 */
#include "exporter/report/run_reader.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/model/slice.h"

#define NO_SLICE INT64_MAX

enum {
    MAX_SILENT_SLICES = 12,
    MAX_SLICES = 60000, /* over a year */
    MAX_RUN_SPANS = 1000000,
    MAX_NARROWED_PODS = 16,
    FOUND = 1,
};

/* Of one pod's time: what a span of the run trace covers, or where wanted windows start. */
struct stretch {
    uint64_t start_ns, end_ns;
    bool digest, last;
    struct span_id span_id;
};

struct pod {
    const char *key;
    struct stretch *covered, *wanted;
    size_t covered_count, wanted_count;
    uint64_t window_ns;
    size_t at;          /* the wanted stretch that the sweep has reached */
    int64_t next_slice; /* NO_SLICE when it wants no more */
    int silent_slices;
    UT_hash_handle hh;
};

/* Starts with its first three members. */
struct reader {
    struct span_source *source;
    const struct run_query *query;
    struct summary *summary;
    struct pod *pods;
    size_t run_spans, damaged;
    bool saw_a_span; /* chosen or not */
    struct tenant tenants[MAX_TENANTS];
    size_t tenant_count;
    struct span_id *stand_ins; /* digests whose slices have expired */
    size_t stand_in_count;
    int64_t newest_absent, oldest_present;
    struct arena arena;
};

static void reader_done(struct reader *reader)
{
    HASH_CLEAR(hh, reader->pods);
    arena_done(&reader->arena);
}

#define AUTO_READER __attribute__((cleanup(reader_done))) struct reader

static int read_trace(struct reader *reader, int64_t slice, span_visitor visitor, size_t *damaged,
                      struct error *error)
{
    int result = reader->source->read_trace(reader->source, &reader->query->run, slice, visitor,
                                            reader, damaged, error);

    return result == -ENOMEM || reader->arena.failed ? error_no_memory(error) : result;
}

static struct tenant tenant_of(const struct span *span)
{
    return (struct tenant){attrs_string(&span->resource, "k8s.cluster.name"),
                           attrs_string(&span->resource, "k8s.namespace.name")};
}

static bool is_among(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

static bool is_chosen(const struct run_query *query, const struct span *span)
{
    struct tenant tenant = tenant_of(span);

    return (!query->namespaces || is_among(tenant.namespace, query->namespaces)) &&
           (!query->cluster || strcmp(query->cluster, tenant.cluster) == 0) &&
           attrs_find(&span->attrs, "runprobe.schema");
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
                     "and --cluster-name",
                     names);
}

static bool is_zoomed(const struct run_query *query)
{
    return query->from_ns || query->to_ns;
}

static bool is_in_range(const struct run_query *query, uint64_t start_ns, uint64_t end_ns)
{
    return (!query->from_ns || end_ns > query->from_ns) &&
           (!query->to_ns || start_ns < query->to_ns);
}

static struct pod *find_pod(const struct reader *reader, const struct span *span)
{
    const char *key = span_pod_key(span);
    struct pod *pod = NULL;

    HASH_FIND_STR(reader->pods, key, pod);
    return pod;
}

static struct pod *add_pod(struct reader *reader, const struct span *span)
{
    struct pod *pod = HASH_COUNT(reader->pods) < SUMMARY_MAX_REPLICAS
                          ? arena_alloc(&reader->arena, sizeof(*pod))
                          : NULL;

    if (!pod)
        return NULL;
    pod->key = arena_text(&reader->arena, span_pod_key(span));
    HASH_ADD_KEYPTR(hh, reader->pods, pod->key, strlen(pod->key), pod);
    reader->arena.failed |= !pod->hh.tbl;
    return pod;
}

static void note_coverage(struct reader *reader, const struct span *span)
{
    struct pod *pod = find_pod(reader, span) ?: add_pod(reader, span);
    struct stretch *covered =
        pod ? ARENA_APPEND(&reader->arena, pod->covered, pod->covered_count) : NULL;
    uint64_t windows = MAX(attrs_int(&span->attrs, "runprobe.span.windows", 1), 1);

    if (!covered)
        return;
    *covered = (struct stretch){span->start_ns, span->end_ns, span_is_digest(span),
                                attrs_bool(&span->attrs, "runprobe.span.last"), span->span_id};
    pod->window_ns = MAX(pod->window_ns, (span->end_ns - span->start_ns) / windows);
}

static int visit_run_span(void *context, const struct span *span)
{
    struct reader *reader = context;
    const struct run_query *query = reader->query;

    reader->saw_a_span = true;
    if (!is_chosen(query, span))
        return 0;
    note_tenant(reader, span);
    if (span->end_ns >= span->start_ns && reader->run_spans++ < MAX_RUN_SPANS)
        note_coverage(reader, span);
    if (is_zoomed(query) &&
        (span_is_digest(span) || !is_in_range(query, span->start_ns, span->end_ns)))
        return 0;
    return summary_add_span(reader->summary, span);
}

static int stop_at_first(void *context, const struct span *span)
{
    (void)context, (void)span;
    return FOUND;
}

/* Slices expire oldest first, so one answer serves many digests. Gives FOUND, 0 or an error. */
static int find_slice(struct reader *reader, int64_t slice, struct error *error)
{
    size_t damaged = 0;

    if (reader->oldest_present && slice >= reader->oldest_present)
        return FOUND;
    if (slice == reader->newest_absent)
        return 0;
    int result = read_trace(reader, slice, stop_at_first, &damaged, error);
    if (result == FOUND)
        reader->oldest_present = slice;
    else
        reader->newest_absent = slice;
    return result == -ENOENT ? 0 : result;
}

/* The window that holds the range's start began a little before it. */
static void want(struct reader *reader, struct pod *pod, struct stretch stretch)
{
    const struct run_query *query = reader->query;
    uint64_t lead_ns = pod->window_ns + pod->window_ns / 2;
    struct stretch *wanted;

    if (!is_in_range(query, stretch.start_ns, stretch.end_ns))
        return;
    stretch.start_ns = MAX(stretch.start_ns, query->from_ns - MIN(lead_ns, query->from_ns));
    stretch.end_ns = MIN(stretch.end_ns, query->to_ns ?: UINT64_MAX);
    if (stretch.start_ns < stretch.end_ns &&
        (wanted = ARENA_APPEND(&reader->arena, pod->wanted, pod->wanted_count)))
        *wanted = stretch;
}

/* The range's first slice may be absent only because no agent ran, so the digest's is tried too. */
static int zoom_into(struct reader *reader, struct pod *pod, const struct stretch *digest,
                     struct error *error)
{
    int result = find_slice(reader, slice_at(digest->start_ns), error);

    if (result == 0 && reader->query->from_ns > digest->start_ns)
        result = find_slice(reader, slice_at(reader->query->from_ns), error);
    if (result == FOUND)
        want(reader, pod, *digest);
    else if (ARENA_APPEND(&reader->arena, reader->stand_ins, reader->stand_in_count))
        reader->stand_ins[reader->stand_in_count - 1] = digest->span_id;
    return MIN(result, 0);
}

static int earlier_first(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;

    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns)
               ?: (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns);
}

static void reach_stretch(struct pod *pod, size_t at, int64_t least_slice)
{
    pod->at = at;
    pod->silent_slices = 0;
    pod->next_slice =
        at < pod->wanted_count ? MAX(slice_at(pod->wanted[at].start_ns), least_slice) : NO_SLICE;
}

static int list_wants(struct reader *reader, struct pod *pod, struct error *error)
{
    int result = 0;

    qsort(pod->covered, pod->covered_count, sizeof(*pod->covered), earlier_first);
    uint64_t reached_ns = pod->covered[0].start_ns;
    for (size_t i = 0; result == 0 && i < pod->covered_count; i++) {
        struct stretch *span = &pod->covered[i];

        want(reader, pod, (struct stretch){reached_ns, .end_ns = span->start_ns});
        if (span->digest && span->end_ns > reached_ns && is_zoomed(reader->query) &&
            is_in_range(reader->query, span->start_ns, span->end_ns))
            result = zoom_into(reader, pod, span, error);
        reached_ns = MAX(reached_ns, span->end_ns);
    }
    if (!pod->covered[pod->covered_count - 1].last)
        want(reader, pod, (struct stretch){reached_ns, .end_ns = UINT64_MAX});
    reach_stretch(pod, 0, 0);
    return result;
}

static int visit_stand_in(void *context, const struct span *span)
{
    const struct reader *reader = context;

    for (size_t i = 0; i < reader->stand_in_count && is_chosen(reader->query, span); i++)
        if (memcmp(&reader->stand_ins[i], &span->span_id, sizeof(span->span_id)) == 0)
            return summary_add_span(reader->summary, span);
    return 0;
}

static int visit_window(void *context, const struct span *span)
{
    const struct reader *reader = context;
    struct pod *pod = is_chosen(reader->query, span) ? find_pod(reader, span) : NULL;

    if (!pod || pod->next_slice != slice_at(span->start_ns))
        return 0;
    pod->silent_slices = 0;
    for (size_t i = pod->at; i < pod->wanted_count && pod->wanted[i].start_ns <= span->start_ns;
         i++)
        if (span->start_ns < pod->wanted[i].end_ns &&
            is_in_range(reader->query, span->start_ns, span->end_ns))
            return summary_add_span(reader->summary, span);
    return 0;
}

/* A digest vouches for windows up to its end, however long the silence. */
static void pass_slice(struct pod *pod)
{
    int64_t slice = pod->next_slice++;

    if (++pod->silent_slices > MAX_SILENT_SLICES && !pod->wanted[pod->at].digest)
        reach_stretch(pod, pod->at + 1, slice + 1);
    while (pod->at < pod->wanted_count && slice_at(pod->wanted[pod->at].end_ns - 1) <= slice)
        reach_stretch(pod, pod->at + 1, slice + 1);
}

static int read_slice(struct reader *reader, int64_t slice, struct error *error)
{
    const char *keys[MAX_NARROWED_PODS + 1] = {0};
    size_t count = 0;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        if (pod->next_slice == slice && count++ < MAX_NARROWED_PODS)
            keys[count - 1] = pod->key;
    reader->source->only_pods = count <= MAX_NARROWED_PODS ? keys : NULL;
    int result = read_trace(reader, slice, visit_window, &reader->damaged, error);
    reader->source->only_pods = NULL;
    for (struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        if (pod->next_slice == slice)
            pass_slice(pod);
    return result == -ENOENT ? 0 : result;
}

static int64_t next_slice(const struct reader *reader)
{
    int64_t slice = NO_SLICE;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        slice = MIN(slice, pod->next_slice);
    return slice;
}

/* An estimate: an open stretch is taken to end at once. */
static size_t slices_left(const struct reader *reader)
{
    int64_t most = 0;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next) {
        int64_t left = 0;
        for (size_t i = pod->at; i < pod->wanted_count; i++) {
            const struct stretch *wanted = &pod->wanted[i];
            left += wanted->digest ? slice_at(wanted->end_ns - 1) + 1 -
                                         MAX(slice_at(wanted->start_ns), pod->next_slice)
                                   : 1;
        }
        most = MAX(most, left);
    }
    return most;
}

static int read_slices(struct reader *reader, struct error *error)
{
    size_t slices_read = 0, damaged_again = 0;
    int result = 0;

    for (struct pod *pod = reader->pods; result == 0 && pod; pod = pod->hh.next)
        result = list_wants(reader, pod, error);
    if (result == 0 && reader->stand_in_count)
        result = read_trace(reader, RUN_TRACE, visit_stand_in, &damaged_again, error);
    for (int64_t slice; result == 0 && (slice = next_slice(reader)) != NO_SLICE;) {
        if (++slices_read > MAX_SLICES)
            return error_set(error, -E2BIG, "that is over %d slices; narrow --from and --to",
                             MAX_SLICES);
        result = read_slice(reader, slice, error);
        if (reader->query->on_progress)
            reader->query->on_progress(1 + slices_read, 1 + slices_read + slices_left(reader));
    }
    return reader->arena.failed ? error_no_memory(error) : result;
}

static int visit_balance_span(void *context, const struct span *span)
{
    const struct reader *reader = context;

    return is_chosen(reader->query, span) ? summary_add_span(reader->summary, span) : 0;
}

/* Only a run that was short of CPU can have yielded, so the others are spared the request. */
static int read_balance(struct reader *reader, struct error *error)
{
    const struct summary *summary = reader->summary;
    uint64_t lost_ns = 0;

    for (size_t i = 0; i < summary->replica_count; i++)
        lost_ns |= sum_cost(&summary->replicas[i].sum, CAUSE_THROTTLED)[ESTIMATE_LIKELY] |
                   sum_cost(&summary->replicas[i].sum, CAUSE_NEIGHBOR)[ESTIMATE_LIKELY];
    int result =
        lost_ns ? read_trace(reader, BALANCE_SLICE, visit_balance_span, &reader->damaged, error)
                : 0;
    return result == -ENOENT ? 0 : result;
}

/* For a run that is there, and of which nothing could be read. Else 0. */
static int explain_unreadable(const struct reader *reader, struct error *error)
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

int run_read(struct span_source *source, const struct run_query *query, struct summary *summary,
             struct error *error)
{
    AUTO_READER reader = {source, query, .summary = summary};
    int result = read_trace(&reader, RUN_TRACE, visit_run_span, &reader.damaged, error);

    if (result == 0)
        result = reader.tenant_count > 1 ? refuse_mix(&reader, error) : read_slices(&reader, error);
    if (result == 0)
        result = read_balance(&reader, error) ?: explain_unreadable(&reader, error);
    if (result < 0)
        return result;
    summary->unreadable_spans += reader.damaged;
    summary->zoomed = is_zoomed(query);
    summary_finish(summary);
    if (summary->replica_count)
        return 0;
    if (reader.pods && is_zoomed(query))
        return error_set(error, -ENOENT, "nothing of the run was recorded between --from and --to");
    return error_set(error, -ENOENT, "no such run in %s", source->name);
}

int run_skim(struct span_source *source, const struct run_query *query, struct arena *arena,
             struct skimmed_run *ret_run, struct error *error)
{
    AUTO_SUMMARY summary = {0};
    AUTO_READER reader = {source, query, .summary = &summary};
    int result = read_trace(&reader, RUN_TRACE, visit_run_span, &reader.damaged, error);
    struct error why;

    *ret_run = (struct skimmed_run){0};
    if (result == 0 && explain_unreadable(&reader, &why) < 0) {
        char id[2 * sizeof(query->run.bytes) + 1];

        hex_encode(id, query->run.bytes, sizeof(query->run.bytes));
        log_warn("%s is not listed: %s", id, why.text);
    }
    /* In a directory that users share, another's run is none of ours. */
    if (result < 0)
        return result == -ENOENT || result == -EPERM ? 0 : result;
    summary_finish(&summary);
    for (size_t i = 0; i < reader.tenant_count; i++)
        ret_run->tenants[i] = (struct tenant){arena_text(arena, reader.tenants[i].cluster),
                                              arena_text(arena, reader.tenants[i].namespace)};
    ret_run->tenant_count =
        summary.replica_count || reader.tenant_count > 1 ? reader.tenant_count : 0;
    ret_run->outline = summary.outline;
    ret_run->outline.run = (struct attrs){0};
    attrs_set_all(arena, &ret_run->outline.run, &summary.outline.run);
    return 0;
}
