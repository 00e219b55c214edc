#include "exporter/report/summary.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/text.h"
#include "exporter/model/window.h"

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

/* Copies only what changed, so that a long run's summary does not grow with its spans. */
static void copy_prefixed(struct arena *arena, struct attrs *to, const struct attrs *from,
                          const char *prefix)
{
    for (size_t i = 0; i < from->count; i++) {
        const struct attr *attr = &from->items[i], *old;
        if (!text_starts_with(attr->key, prefix))
            continue;
        old = attrs_find(to, attr->key);
        if (!old || old->type != attr->type ||
            (attr->type == ATTR_STRING ? strcmp(old->string, attr->string) != 0
                                       : old->integer != attr->integer))
            attrs_set(arena, to, attr);
    }
}

static struct replica *replica_of(struct summary *summary, const struct span *span)
{
    const char *key = attrs_string(&span->resource, "k8s.pod.uid");

    if (!key[0])
        key = attrs_string(&span->attrs, "runprobe.span.recording");
    for (size_t i = 0; i < summary->replica_count; i++)
        if (strcmp(summary->replicas[i].key, key) == 0)
            return &summary->replicas[i];
    struct replica *replica =
        summary->replica_count < SUMMARY_MAX_REPLICAS
            ? ARENA_APPEND(&summary->arena, summary->replicas, summary->replica_count)
            : NULL;
    if (replica)
        *replica =
            (struct replica){.key = arena_text(&summary->arena, key), .start_ns = UINT64_MAX};
    return replica;
}

static uint64_t read_total(const struct attrs *attrs, const char *key)
{
    return key_is_time(key) ? ns_of(attrs_number(attrs, key, 0))
                            : (uint64_t)MAX(attrs_int(attrs, key, 0), 0);
}

static void add_sums(struct replica *replica, const struct attrs *attrs)
{
    struct sums *sums = &replica->sums;
    char key[ATTR_KEY_SIZE];

    for (int total = 0; total < TOTAL_COUNT; total++) {
        sums->measured[total] |= attrs_find(attrs, total_attr_key(total, key)) != NULL;
        sums->totals[total] += read_total(attrs, key);
    }
    for (int reason = 0; reason < STALL_COUNT; reason++) {
        replica->stall_min_ns[reason] += read_total(attrs, stall_attr_key(reason, "min", key));
        replica->stall_max_ns[reason] += read_total(attrs, stall_attr_key(reason, "max", key));
    }
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++) {
        snprintf(key, sizeof(key), "runprobe.%s", breakdown_infos[kind].name);
        json_auto_t *rows = json_loads(attrs_string(attrs, key), 0, NULL);
        breakdown_add_json(sums->breakdowns, kind, rows);
    }
}

static void add_coverage(struct summary *summary, const struct span *span)
{
    char key[ATTR_KEY_SIZE];

    for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
        snprintf(key, sizeof(key), "runprobe.not_measured.%s", signal_name(signal));
        if (!summary->why_off[signal] && attrs_string(&span->attrs, key)[0])
            summary->why_off[signal] = arena_text(&summary->arena, attrs_string(&span->attrs, key));
        snprintf(key, sizeof(key), "runprobe.lost.%s", signal_name(signal));
        summary->lost[signal] += read_total(&span->attrs, key);
    }
    summary->events_left_out += span->dropped_events;
}

static double duration_of(const struct span_event *event)
{
    return attrs_number(&event->attrs, "runprobe.duration_s", 0);
}

static void keep_if_worst(struct summary *summary, const struct span_event *event,
                          const char *replica)
{
    struct worst_event *kept = summary->events, *end = kept + summary->event_count;

    while (kept < end && strcmp(kept->event.name, event->name) != 0)
        kept++;
    if (kept == end ? summary->event_count == SUMMARY_MAX_EVENTS
                    : duration_of(event) < duration_of(&kept->event) ||
                          (duration_of(event) == duration_of(&kept->event) &&
                           event->time_ns >= kept->event.time_ns))
        return;
    summary->event_count += kept == end;
    *kept = (struct worst_event){
        {arena_text(&summary->arena, event->name), .time_ns = event->time_ns}, replica};
    attrs_set_all(&summary->arena, &kept->event.attrs, &event->attrs);
}

int summary_add_span(void *context, const struct span *span)
{
    struct summary *summary = context;
    struct arena *arena = &summary->arena;
    int64_t schema = attrs_int(&span->attrs, "runprobe.schema", 0);

    if (schema == 0 || !first_sight(summary, span))
        return arena->failed ? -ENOMEM : 0;
    struct replica *replica =
        schema == SPAN_SCHEMA && span->end_ns >= span->start_ns ? replica_of(summary, span) : NULL;
    if (!replica) {
        summary->unreadable_spans++;
        return arena->failed ? -ENOMEM : 0;
    }
    if (span->end_ns >= replica->end_ns) {
        replica->end_ns = span->end_ns;
        replica->ended = attrs_bool(&span->attrs, "runprobe.span.last");
        copy_prefixed(arena, &replica->resource, &span->resource, "");
        copy_prefixed(arena, &replica->facts, &span->attrs, "ml.replica.");
        copy_prefixed(arena, &replica->facts, &span->attrs, "runprobe.pod.");
        copy_prefixed(arena, &replica->facts, &span->attrs, "runprobe.limit.");
    }
    if (span->end_ns >= summary->outline.end_ns) {
        summary->outline.end_ns = span->end_ns;
        copy_prefixed(arena, &summary->outline.run, &span->attrs, "ml.run.");
    }
    replica->start_ns = MIN(replica->start_ns, span->start_ns);
    replica->observed_ns += span->end_ns - span->start_ns;
    replica->spans++;
    add_sums(replica, &span->attrs);
    add_coverage(summary, span);
    for (size_t i = 0; i < span->event_count; i++)
        keep_if_worst(summary, &span->events[i], replica->key);
    return arena->failed ? -ENOMEM : 0;
}

static int compare_replicas(const void *a, const void *b)
{
    const struct replica *left = a, *right = b;
    int64_t index = attrs_int(&left->facts, "ml.replica.index", -1) -
                    attrs_int(&right->facts, "ml.replica.index", -1);

    return strcmp(attrs_string(&left->facts, "ml.replica.role"), attrs_string(&right->facts, "ml.replica.role"))
        ?: (index > 0) - (index < 0)
        ?: (left->start_ns > right->start_ns) - (left->start_ns < right->start_ns)
        ?: strcmp(left->key, right->key);
}

static int longer_first(const void *a, const void *b)
{
    const struct span_event *left = a, *right = b;

    return (duration_of(left) < duration_of(right)) - (duration_of(left) > duration_of(right))
               ?: strcmp(left->name, right->name);
}

static void rank_breakdowns(struct sums *sums)
{
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++)
        breakdown_rank(sums->breakdowns, kind, BREAKDOWN_MAX_ROWS);
}

void summary_finish(struct summary *summary)
{
    struct run_outline *outline = &summary->outline;

    outline->start_ns = outline->end_ns;
    outline->replica_count = summary->replica_count;
    outline->ended = true;
    if (summary->replica_count > 1)
        qsort(summary->replicas, summary->replica_count, sizeof(struct replica), compare_replicas);
    qsort(summary->events, summary->event_count, sizeof(struct worst_event), longer_first);
    for (size_t i = 0; i < summary->replica_count; i++) {
        struct replica *replica = &summary->replicas[i];

        outline->start_ns = MIN(outline->start_ns, replica->start_ns);
        outline->ended &= replica->ended;
        for (int total = 0; total < TOTAL_COUNT; total++) {
            summary->sums.totals[total] += replica->sums.totals[total];
            summary->sums.measured[total] |= replica->sums.measured[total];
        }
        breakdowns_merge(summary->sums.breakdowns, replica->sums.breakdowns);
        rank_breakdowns(&replica->sums);
    }
    rank_breakdowns(&summary->sums);
}

void summary_done(struct summary *summary)
{
    HASH_CLEAR(hh, summary->seen);
    for (size_t i = 0; i < summary->replica_count; i++)
        breakdowns_done(summary->replicas[i].sums.breakdowns);
    breakdowns_done(summary->sums.breakdowns);
    arena_done(&summary->arena);
    *summary = (struct summary){0};
}

const char *replica_label(const struct replica *replica, char label[128])
{
    const char *role = attrs_string(&replica->facts, "ml.replica.role");
    const char *pod = attrs_string(&replica->resource, "k8s.pod.name");
    int64_t index = attrs_int(&replica->facts, "ml.replica.index", -1);

    if (role[0] && index >= 0)
        snprintf(label, 128, "%.100s-%" PRId64, role, index);
    else
        text_clean(label, 128, pod[0] ? pod : attrs_string(&replica->resource, "host.name"),
                   SIZE_MAX);
    return label;
}
