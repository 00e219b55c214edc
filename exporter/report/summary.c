#include "exporter/report/summary.h"

#include <errno.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/clock.h"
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
                          const char *prefix, bool replace)
{
    for (size_t i = 0; i < from->count; i++) {
        const struct attr *attr = &from->items[i], *old;
        if (!text_starts_with(attr->key, prefix))
            continue;
        old = attrs_find(to, attr->key);
        if (old && !replace)
            continue;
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

static bool has_io(const struct attrs *attrs)
{
    static const enum total signs[] = {TOTAL_BLOCK_TIME, TOTAL_OFFCPU + REASON_REMOTE_FS,
                                       TOTAL_DNS_QUERIES};
    char key[ATTR_KEY_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (read_total(attrs, total_attr_key(signs[i], key)))
            return true;
    return false;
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

double event_seconds(const struct span_event *event)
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
                    : event_seconds(event) < event_seconds(&kept->event) ||
                          (event_seconds(event) == event_seconds(&kept->event) &&
                           event->time_ns >= kept->event.time_ns))
        return;
    summary->event_count += kept == end;
    *kept = (struct worst_event){
        {arena_text(&summary->arena, event->name), .time_ns = event->time_ns}, replica};
    attrs_set_all(&summary->arena, &kept->event.attrs, &event->attrs);
}

/* The latest span's word counts. */
static void add_facts(struct summary *summary, struct replica *replica, const struct span *span)
{
    static const char *const prefixes[] = {"ml.replica.", "runprobe.pod.", "runprobe.limit.",
                                           "runprobe.loop.thread"};
    struct arena *arena = &summary->arena;
    bool latest = span->end_ns >= replica->end_ns;

    copy_prefixed(arena, &replica->resource, &span->resource, "", latest);
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        copy_prefixed(arena, &replica->facts, &span->attrs, prefixes[i], latest);
    copy_prefixed(arena, &summary->outline.run, &span->attrs, "ml.run.",
                  span->end_ns >= summary->outline.end_ns);
    if (latest)
        replica->ended = attrs_bool(&span->attrs, "runprobe.span.last");
    if (span->start_ns < replica->start_ns)
        replica->first_sequence = attrs_int(&span->attrs, "runprobe.span.sequence", 0);
    replica->start_ns = MIN(replica->start_ns, span->start_ns);
    replica->end_ns = MAX(replica->end_ns, span->end_ns);
    summary->outline.end_ns = MAX(summary->outline.end_ns, span->end_ns);
}

static bool add_stretch(struct replica *replica, const struct span *span)
{
    const char *observed_key = "runprobe.span.observed_s";
    uint64_t observed_ns = attrs_find(&span->attrs, observed_key)
                               ? read_total(&span->attrs, observed_key)
                               : span->end_ns - span->start_ns;
    struct timed_costs stretch = {span->start_ns, span->end_ns, (float)seconds_of(observed_ns),
                                  .cpu_s =
                                      (float)attrs_number(&span->attrs, "runprobe.cpu.time_s", 0)};
    size_t count = replica->stretch_count;
    char key[ATTR_KEY_SIZE];

    replica->observed_ns += observed_ns;
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        for (int estimate = 0; estimate < ESTIMATES; estimate++) {
            uint64_t ns = read_total(&span->attrs, cost_attr_key(cause, estimate, key));
            replica->costs.ns[cause][estimate] += ns;
            if (estimate == ESTIMATE_LIKELY)
                stretch.cost_s[cause] = (float)seconds_of(ns);
        }
    }
    if ((count & (count - 1)) == 0) {
        struct timed_costs *grown =
            reallocarray(replica->stretches, count ? 2 * count : 1, sizeof(stretch));
        if (!grown)
            return false;
        replica->stretches = grown;
    }
    replica->stretches[replica->stretch_count++] = stretch;
    return true;
}

static json_t *member_or(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

static json_t *empty_buckets(void)
{
    json_t *counts = json_array();

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        json_array_append_new(counts, json_integer(0));
    return counts;
}

/* `packed` is the first bucket's number, then counts. */
static void add_buckets(json_t *counts, const json_t *packed)
{
    size_t first = json_integer_value(json_array_get(packed, 0));

    for (size_t i = 1; i < json_array_size(packed); i++) {
        json_t *count = json_array_get(counts, first + i - 1);
        json_integer_set(count, (json_int_t)((uint64_t)json_integer_value(count) +
                                             json_integer_value(json_array_get(packed, i))));
    }
}

static void add_histograms(struct summary *summary, const struct attrs *attrs)
{
    static const char prefix[] = "runprobe.histogram.";
    const char *label;
    json_t *packed;

    summary->histograms = summary->histograms ?: json_object();
    for (size_t i = 0; i < attrs->count; i++) {
        const struct attr *attr = &attrs->items[i];
        if (attr->type != ATTR_STRING || !text_starts_with(attr->key, prefix))
            continue;
        json_auto_t *labels = json_loads(attr->string, 0, NULL);
        json_t *kind = member_or(summary->histograms, attr->key + strlen(prefix), json_object);
        json_object_foreach (labels, label, packed)
            add_buckets(member_or(kind, label, empty_buckets), packed);
    }
}

int summary_add_span(void *context, const struct span *span)
{
    struct summary *summary = context;
    struct arena *arena = &summary->arena;
    int64_t schema = attrs_int(&span->attrs, "runprobe.schema", 0);

    if (schema == 0 || !first_sight(summary, span))
        return arena->failed ? -ENOMEM : 0;
    summary->newest_schema = MAX(summary->newest_schema, schema);
    bool readable = schema == SPAN_SCHEMA && span->end_ns >= span->start_ns;
    if (readable && strcmp(attrs_string(&span->attrs, "runprobe.span.kind"), "balance") == 0) {
        yields_add_span(summary, span);
        return arena->failed ? -ENOMEM : 0;
    }
    struct replica *replica = readable ? replica_of(summary, span) : NULL;
    if (!replica) {
        summary->unreadable_spans++;
        return arena->failed ? -ENOMEM : 0;
    }
    add_facts(summary, replica, span);
    arena->failed |= !add_stretch(replica, span);
    add_histograms(summary, &span->attrs);
    if (has_io(&span->attrs))
        replica->last_io_ns = MAX(replica->last_io_ns, span->end_ns);
    add_sums(replica, &span->attrs);
    add_coverage(summary, span);
    for (size_t i = 0; i < span->event_count; i++)
        keep_if_worst(summary, &span->events[i], replica->key);
    return arena->failed ? -ENOMEM : 0;
}

void summary_done(struct summary *summary)
{
    HASH_CLEAR(hh, summary->seen);
    for (size_t i = 0; i < summary->replica_count; i++) {
        breakdowns_done(summary->replicas[i].sums.breakdowns);
        free(summary->replicas[i].stretches);
    }
    json_decref(summary->histograms);
    breakdowns_done(summary->sums.breakdowns);
    arena_done(&summary->arena);
    *summary = (struct summary){0};
}
