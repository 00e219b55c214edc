#include "exporter/remote/jaeger_reach.h"

#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/log.h"

enum {
    DEFAULT_REACH_S = 96 * 3600,
    REACH_MARGIN_S = 3600, /* for a long read, and for clocks that differ */
    OLDEST_SPAN_S = 60 * 86400,
    LONG_DIGEST_S = 90 * 60,
    FIRST_DEPTH = 4,
    MAX_WATCHED_PODS = 256,
};

/* How to search for a run's traces, or for those of a pod that has its own. */
struct jaeger_clue {
    struct trace_id home;
    struct jaeger_attribute attribute;
    uint64_t earliest_ns;
    bool is_of_a_pod;
    UT_hash_handle hh;
};

struct recovery {
    const struct remote_source *remote;
    struct trace_reading *reading;
    struct watched_pod {
        unsigned hash;
        uint64_t earliest_ns;
        bool has_start;
    } pods[MAX_WATCHED_PODS];
    int64_t pod_count, stated_pod_count;
    bool found, too_many;
};

struct earliest {
    struct trace_id trace;
    uint64_t start_ns; /* 0 before the first span */
};

static uint64_t seconds_ago(uint64_t age_s)
{
    return clock_wall_ns() / NS_PER_S - age_s;
}

static struct jaeger_clue *find_clue(const struct jaeger *jaeger, const struct trace_id *home)
{
    struct jaeger_clue *clue = NULL;

    HASH_FIND(hh, jaeger->clues, home, sizeof(*home), clue);
    return clue;
}

static void add_clue(struct jaeger *jaeger, struct jaeger_clue told)
{
    struct jaeger_clue *clue = find_clue(jaeger, &told.home);

    if (clue) {
        clue->earliest_ns = MIN(clue->earliest_ns, told.earliest_ns);
    } else if ((clue = arena_alloc(&jaeger->arena, sizeof(*clue)))) {
        *clue = told;
        clue->attribute.value = arena_text(&jaeger->arena, told.attribute.value);
        HASH_ADD(hh, jaeger->clues, home, sizeof(clue->home), clue);
        jaeger->arena.failed |= !clue->hh.tbl;
    }
}

static void add_run_clue(const struct remote_source *remote, const char *run_id, uint64_t start_ns)
{
    struct jaeger_clue clue = {.attribute = {"ml.run.id", run_id}, .earliest_ns = start_ns};

    remote->name_trace(run_id, clue.home.bytes);
    add_clue(remote->state, clue);
}

int jaeger_note_clues(const struct remote_source *remote, const struct span *span)
{
    struct jaeger *jaeger = remote->state;
    bool has_uid = attrs_find(&span->resource, "k8s.pod.uid");

    if (!attrs_find(&span->attrs, "runprobe.schema"))
        return 0;
    jaeger_add_service(jaeger, attrs_string(&span->resource, "service.name"));
    add_run_clue(remote, attrs_string(&span->attrs, "ml.run.id"), span->start_ns);
    if (span_is_entry(span) && span->link_count)
        add_clue(jaeger, (struct jaeger_clue){span->links[0].trace_id,
                                              {has_uid ? "k8s.pod.uid" : "runprobe.span.recording",
                                               span_pod_key(span)},
                                              span->start_ns,
                                              .is_of_a_pod = true});
    return jaeger->arena.failed ? -ENOMEM : 0;
}

void jaeger_forget_clues(struct jaeger *jaeger)
{
    HASH_CLEAR(hh, jaeger->clues);
}

/* A pod's first windows follow each other, so one that is well within reach had none beyond it. */
static bool can_be_first(const struct span *span)
{
    return span_is_entry(span) ||
           (!span_is_digest(span) &&
            (attrs_int(&span->attrs, "runprobe.span.sequence", -1) == 0 ||
             span->start_ns / NS_PER_S > seconds_ago(DEFAULT_REACH_S - 2 * REACH_MARGIN_S)));
}

static void watch_pod(struct recovery *recovery, const struct span *span)
{
    struct watched_pod *pod = recovery->pods, *end = pod + recovery->pod_count;
    const char *key = span_pod_key(span);
    unsigned hash;

    HASH_VALUE(key, strlen(key), hash);
    while (pod < end && pod->hash != hash)
        pod++;
    if (pod == recovery->pods + MAX_WATCHED_PODS)
        return;
    if (pod == end || span->start_ns < pod->earliest_ns)
        *pod = (struct watched_pod){hash, span->start_ns, can_be_first(span)};
    recovery->pod_count += pod == end;
    recovery->stated_pod_count = MIN(
        attrs_int(&span->attrs, "ml.replica.count", recovery->stated_pod_count), MAX_WATCHED_PODS);
}

static bool has_every_start(const struct recovery *recovery)
{
    for (int64_t i = 0; i < recovery->pod_count; i++)
        if (!recovery->pods[i].has_start)
            return false;
    return recovery->pod_count > 0;
}

static int visit_by_id(void *context, const struct span *span)
{
    struct recovery *recovery = context;

    watch_pod(recovery, span);
    return jaeger_note_clues(recovery->remote, span)
               ?: trace_reading_visit(recovery->reading, span);
}

static int visit_if_of_the_trace(void *context, const struct span *span)
{
    struct recovery *recovery = context;

    if (!trace_id_equal(&span->trace_id, &recovery->reading->trace))
        return 0;
    recovery->found = true;
    return jaeger_note_clues(recovery->remote, span)
               ?: trace_reading_visit(recovery->reading, span);
}

static bool is_found(void *context)
{
    return ((struct recovery *)context)->found;
}

static int note_earliest(void *context, const struct span *span)
{
    struct earliest *earliest = context;

    if (!earliest->start_ns || span->start_ns < earliest->start_ns)
        *earliest = (struct earliest){span->trace_id, span->start_ns};
    return 0;
}

/* No API tells the storage, so one old trace is found by a search, and then asked for by its id. */
static int try_reach(const struct remote_source *remote, size_t at, struct error *error)
{
    struct jaeger *jaeger = remote->state;
    struct earliest searched = {0}, by_id = {0};
    const struct jaeger_query query = {
        jaeger->services[at].name,
        .from_s = seconds_ago(OLDEST_SPAN_S),
        .to_s = seconds_ago(DEFAULT_REACH_S + 60),
        .depth = 1,
        .visitor = note_earliest,
        .context = &searched,
    };

    if (jaeger->has_short_reach || jaeger->services[at].reach_tried)
        return 0;
    int result = jaeger_find_traces(remote, query, error);
    if (result == 0 && searched.start_ns)
        result = jaeger_get_trace(remote, &searched.trace, note_earliest, &by_id, error);
    jaeger->services[at].reach_tried = result == 0;
    jaeger->has_short_reach =
        result == 0 && searched.start_ns && (!by_id.start_ns || by_id.start_ns > searched.start_ns);
    return result;
}

/* Where searches fail, what is whole by its own account can still be read. */
static int try_services(const struct recovery *recovery, const struct jaeger_clue *clue,
                        struct error *error)
{
    const struct remote_source *remote = recovery->remote;
    struct jaeger *jaeger = remote->state;
    bool is_optional = recovery->reading->slice == BALANCE_SLICE || has_every_start(recovery);
    bool saw_no_span = clue->earliest_ns == UINT64_MAX;

    if (is_optional && jaeger->cannot_try_reach)
        return 0;
    int result = saw_no_span ? jaeger_list_services(remote, error) : 0;
    for (size_t i = 0; result == 0 && i < jaeger->service_count; i++)
        result = try_reach(remote, i, error);
    for (size_t i = 0; result == 0 && jaeger->has_short_reach && i < jaeger->service_count; i++)
        result = jaeger_try_filter(remote, &jaeger->services[i], error);
    jaeger->cannot_try_reach = result < 0;
    return is_optional && !jaeger->has_short_reach ? 0 : result;
}

/* A trace that is found comes with all its spans up to a day past the query's range. */
static int search(struct recovery *recovery, struct jaeger_query query, struct error *error)
{
    const struct jaeger *jaeger = recovery->remote->state;
    int result = 0;

    query.depth = FIRST_DEPTH;
    query.visitor = visit_if_of_the_trace;
    query.context = recovery;
    query.has_enough = is_found;
    for (size_t i = 0; result == 0 && !recovery->found && i < jaeger->service_count; i++) {
        query.service = jaeger->services[i].name;
        result = jaeger_find_traces(recovery->remote, query, error);
        recovery->too_many |= result == -EMSGSIZE;
        result = result == -EMSGSIZE && !recovery->found ? 0 : result;
    }
    return result;
}

/* Each of these marks a span that is never in a slice. */
static int search_by_attributes(struct recovery *recovery, struct jaeger_query query,
                                struct error *error)
{
    static const struct jaeger_attribute marks[] = {{"runprobe.span.kind", "pod"},
                                                    {"runprobe.span.kind", "digest"},
                                                    {"runprobe.span.sequence", "0"}};
    int result = 0;

    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(marks); i++) {
        query.attributes[1] = marks[i];
        result = search(recovery, query, error);
    }
    return result;
}

/* Among the long runs, and then among all traces from the time of the run's earliest known span. */
static int search_by_time(struct recovery *recovery, struct jaeger_query query,
                          const struct jaeger_clue *clue, struct error *error)
{
    struct jaeger_query for_long_runs = query;
    uint64_t earliest_s = clue->earliest_ns / NS_PER_S;

    for_long_runs.least_duration_s = LONG_DIGEST_S;
    int result = search(recovery, for_long_runs, error);
    if (earliest_s < query.to_s) {
        query.from_s = earliest_s - (recovery->reading->spans ? LONG_DIGEST_S : 0);
        query.to_s = earliest_s + 1;
    }
    return result != 0 || recovery->too_many ? result : search(recovery, query, error);
}

static int search_for_rest(struct recovery *recovery, const struct jaeger_clue *clue,
                           struct error *error)
{
    const struct jaeger *jaeger = recovery->remote->state;
    int64_t slice = recovery->reading->slice;
    struct jaeger_query query = {.from_s = seconds_ago(OLDEST_SPAN_S),
                                 .to_s = seconds_ago(DEFAULT_REACH_S - REACH_MARGIN_S),
                                 .attributes = {clue->attribute}};

    if (slice > BALANCE_SLICE) {
        query.from_s = slice * (SLICE_NS / NS_PER_S);
        query.to_s = query.from_s + SLICE_NS / NS_PER_S;
        return search(recovery, query, error);
    }
    if (slice == BALANCE_SLICE) {
        query.attributes[1] = (struct jaeger_attribute){"runprobe.span.kind", "balance"};
        return jaeger->ignores_attributes ? 0 : search(recovery, query, error);
    }
    /* A run can have had earlier pods, but only a search by attribute can tell that cheaply. */
    bool has_every_pod = recovery->pod_count >= recovery->stated_pod_count;
    if (has_every_start(recovery) &&
        (clue->is_of_a_pod || (jaeger->ignores_attributes && has_every_pod)))
        return 0;
    return jaeger->ignores_attributes ? search_by_time(recovery, query, clue, error)
                                      : search_by_attributes(recovery, query, error);
}

static int explain_too_many(const struct recovery *recovery, const struct jaeger_clue *clue,
                            struct error *error)
{
    const struct trace_reading *reading = recovery->reading;
    struct jaeger *jaeger = recovery->remote->state;

    error_format(error,
                 "%s gives by id only recent spans, and has too many older ones to search for "
                 "trace %s; raise its max_span_age to the time for which it keeps spans",
                 recovery->remote->source.name, reading->hex);
    if (reading->slice != RUN_TRACE || clue->is_of_a_pod ||
        (reading->spans && !has_every_start(recovery)))
        return -ERANGE;
    /* The run, or some of its pods, may only be too new to be there. A report counts its pods. */
    if (!TAKE_OR(jaeger->warned_of_reach, true))
        log_warn("%s", error->text);
    return 0;
}

int jaeger_read_whole_trace(struct remote_source *remote, struct trace_reading *reading,
                            struct error *error)
{
    struct recovery recovery = {remote, .reading = reading};
    const struct jaeger *jaeger = remote->state;
    int result = jaeger_get_trace(remote, &reading->trace, visit_by_id, &recovery, error);

    if (result != 0 ||
        reading->slice >= slice_at(seconds_ago(DEFAULT_REACH_S - REACH_MARGIN_S) * NS_PER_S))
        return result;
    if (remote->source.run_id)
        add_run_clue(remote, remote->source.run_id, UINT64_MAX);
    const struct jaeger_clue *clue = find_clue(jaeger, reading->run);
    result = clue ? try_services(&recovery, clue, error) : 0;
    if (result == 0 && clue && jaeger->has_short_reach)
        result = search_for_rest(&recovery, clue, error);
    if (result == 0 && recovery.too_many && !recovery.found)
        result = explain_too_many(&recovery, clue, error);
    return jaeger->arena.failed ? error_no_memory(error) : result;
}
