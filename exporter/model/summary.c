#include "exporter/model/summary.h"

#include <errno.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/clock.h"

enum { MAX_YIELDS = 100000, MANY_STRETCHES = 1024, FINEST_PART = 400 };

struct seen_span {
    struct span_id id;
    UT_hash_handle hh;
};

/* Also false when there is no memory to remember it; the arena then says so. */
static bool first_sight(struct summary *summary, const struct span *span)
{
    struct seen_span *seen = NULL;

    HASH_FIND(hh, summary->seen, &span->span_id, sizeof(span->span_id), seen);
    if (seen || !(seen = arena_alloc(&summary->arena, sizeof(*seen))))
        return false;
    seen->id = span->span_id;
    HASH_ADD(hh, summary->seen, id, sizeof(seen->id), seen);
    summary->arena.failed |= !seen->hh.tbl;
    return true;
}

static struct replica *replica_of(struct summary *summary, const struct span *span)
{
    const char *key = span_pod_key(span);

    for (size_t i = 0; i < summary->replica_count; i++)
        if (strcmp(summary->replicas[i].key, key) == 0)
            return &summary->replicas[i];
    struct replica *replica =
        summary->replica_count < SUMMARY_MAX_REPLICAS
            ? ARENA_APPEND(&summary->arena, summary->replicas, summary->replica_count)
            : NULL;
    if (replica)
        replica->key = arena_text(&summary->arena, key);
    return replica;
}

static void keep_if_worst(struct summary *summary, const struct span_event *event,
                          const char *replica)
{
    struct worst_event *kept = summary->events, *end = kept + summary->event_count;

    while (kept < end && strcmp(kept->event.name, event->name) != 0)
        kept++;
    if (kept == end ? summary->event_count == SUMMARY_MAX_EVENTS
                    : event_seconds(event) < event_seconds(&kept->event) ||
                          (event_seconds(event) == event_seconds(&kept->event) &&
                           event->time_ns >= kept->event.time_ns))
        return;
    summary->event_count += kept == end;
    *kept = (struct worst_event){
        {arena_text(&summary->arena, event->name), .time_ns = event->time_ns}, replica};
    attrs_set_all(&summary->arena, &kept->event.attrs, &event->attrs);
}

/* Neighbours become one where they are too short for a timeline to tell them apart. */
static void coarsen(struct replica *replica)
{
    uint64_t longest_ns = (replica->sum.end_ns - replica->sum.start_ns) / FINEST_PART;
    struct timed_costs *kept = replica->stretches;

    replica_sort_stretches(replica);
    for (size_t i = 1; i < replica->stretch_count; i++) {
        if (replica->stretches[i].end_ns - kept->start_ns <= longest_ns)
            timed_costs_join(kept, &replica->stretches[i]);
        else
            *++kept = replica->stretches[i];
    }
    replica->stretch_count = kept - replica->stretches + 1;
}

static bool add_stretch(struct replica *replica, const struct timed_costs *stretch)
{
    if (replica->stretch_count == MANY_STRETCHES)
        coarsen(replica);
    size_t count = replica->stretch_count;
    if ((count & (count - 1)) == 0) {
        struct timed_costs *grown =
            reallocarray(replica->stretches, count ? 2 * count : 1, sizeof(*stretch));
        if (!grown)
            return false;
        replica->stretches = grown;
    }
    replica->stretches[replica->stretch_count++] = *stretch;
    return true;
}

/* Beside the sum, it keeps what the span added and when. False without memory. */
static bool add_to_replica(struct replica *replica, const struct span *span)
{
    struct sum *sum = &replica->sum;
    struct course course;

    if (!sum->windows || span->start_ns < sum->start_ns)
        replica->first_sequence = attrs_int(&span->attrs, "runprobe.span.sequence", 0);
    if (span->end_ns >= sum->end_ns)
        replica->ended = attrs_bool(&span->attrs, "runprobe.span.last");
    struct timed_costs added = sum_add_timed(sum, span);
    if (added.cost_s[CAUSE_THROTTLED] > replica->most_throttled_s) {
        replica->most_throttled_s = added.cost_s[CAUSE_THROTTLED];
        replica->throttling_cores = attrs_number(&span->attrs, "runprobe.limit.cpu_cores", 0);
    }
    course_divide(&added, attrs_string(&span->attrs, "runprobe.course"), &course);
    for (size_t i = 0; i < course.count; i++)
        if (!add_stretch(replica, &course.parts[i]))
            return false;
    return !sum->arena.failed;
}

/* Passes over the spans of a protected run. */
static void add_yield(struct summary *summary, const struct span *span)
{
    const struct attrs *attrs = &span->attrs;
    uint64_t length_ns = span->end_ns - span->start_ns;
    struct arena *arena = &summary->arena;

    if (!attrs_find(attrs, "runprobe.balance.restrained_s") || summary->yield_count == MAX_YIELDS)
        return;
    struct yield *yield = ARENA_APPEND(arena, summary->yields, summary->yield_count);
    if (!yield)
        return;
    *yield = (struct yield){
        .pod = arena_text(arena, attrs_string(&span->resource, "k8s.pod.uid")),
        .host = arena_text(arena, attrs_string(&span->resource, "host.name")),
        .protected_class =
            arena_text(arena, span->event_count ? attrs_string(&span->events[0].attrs,
                                                               "runprobe.balance.other_class")
                                                : ""),
        .start_ns = span->start_ns,
        .end_ns = span->end_ns,
        .restrained_ns =
            MIN(ns_of(attrs_number(attrs, "runprobe.balance.restrained_s", 0)), length_ns),
        .quota_ns = MIN(ns_of(attrs_number(attrs, "runprobe.balance.quota_s", 0)), length_ns),
        .ongoing_ns = ns_of(attrs_number(attrs, "runprobe.balance.next_span_s", 0)),
        .ongoing_quota = strcmp(attrs_string(attrs, "runprobe.balance.ongoing"), "quota") == 0,
        .floor_cores = attrs_number(attrs, "runprobe.balance.floor_cores", 0),
        .own_limit_cores = attrs_number(attrs, "runprobe.balance.own_limit_cores", 0),
        .is_ongoing[RESOURCE_CPU] = attrs_string(attrs, "runprobe.balance.ongoing")[0],
    };
    for (int i = 0; i < RATIONS; i++) {
        yield->rationed_ns[i] = MIN(ns_of(attrs_number(attrs, ration_key(i), 0)), length_ns);
        yield->is_ongoing[i] =
            strstr(attrs_string(attrs, "runprobe.balance.ongoing_limits"), resource_name(i));
    }
}

int summary_add_span(void *context, const struct span *span)
{
    struct summary *summary = context;
    struct arena *arena = &summary->arena;
    int64_t schema = attrs_int(&span->attrs, "runprobe.schema", 0);

    if (schema == 0 || span_is_entry(span) || !first_sight(summary, span))
        return arena->failed ? -ENOMEM : 0;
    summary->newest_schema = MAX(summary->newest_schema, schema);
    bool readable = schema == SPAN_SCHEMA && span->end_ns >= span->start_ns;
    if (readable && strcmp(attrs_string(&span->attrs, "runprobe.span.kind"), "balance") == 0) {
        add_yield(summary, span);
        return arena->failed ? -ENOMEM : 0;
    }
    struct replica *replica = readable ? replica_of(summary, span) : NULL;
    if (!replica) {
        summary->unreadable_spans++;
        return arena->failed ? -ENOMEM : 0;
    }
    arena->failed |= !add_to_replica(replica, span);
    contacts_add_span(arena, &replica->contacts, span);
    summary->events_left_out += span->dropped_events;
    for (size_t i = 0; i < span->event_count; i++)
        keep_if_worst(summary, &span->events[i], replica->key);
    return arena->failed ? -ENOMEM : 0;
}

void summary_done(struct summary *summary)
{
    HASH_CLEAR(hh, summary->seen);
    for (size_t i = 0; i < summary->replica_count; i++) {
        sum_done(&summary->replicas[i].sum);
        free(summary->replicas[i].stretches);
    }
    sum_done(&summary->sum);
    arena_done(&summary->arena);
    *summary = (struct summary){0};
}
