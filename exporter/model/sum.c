#include "exporter/model/sum.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"

enum { MAX_FACTS = 256, REPLACED_BEFORE_COMPACTING = 16 };

/* Only a new key or a changed text takes memory. */
static void keep(struct sum *sum, struct attrs *attrs, const struct attr *attr, bool latest)
{
    struct attr *old = (struct attr *)attrs_find(attrs, attr->key);

    if (old ? !latest : attrs->count == MAX_FACTS)
        return;
    if (old && attr->type != ATTR_STRING) {
        const char *key = old->key;
        *old = *attr;
        old->key = key;
    } else if (!old || old->type != ATTR_STRING || strcmp(old->string, attr->string) != 0) {
        attrs_set(&sum->arena, attrs, attr);
        sum->replaced += old != NULL;
    }
}

static void compact(struct sum *sum)
{
    AUTO_ARENA old = sum->arena;
    struct attrs resource = sum->resource, facts = sum->facts;

    sum->arena = (struct arena){.failed = old.failed};
    sum->resource = sum->facts = (struct attrs){0};
    attrs_set_all(&sum->arena, &sum->resource, &resource);
    attrs_set_all(&sum->arena, &sum->facts, &facts);
    for (size_t i = 0; i < sum->histograms.count; i++)
        sum->histograms.items[i].label = arena_text(&sum->arena, sum->histograms.items[i].label);
    sum->replaced = 0;
}

/* Adds the times and the resource. True if they are the latest. */
static bool extend(struct sum *sum, const struct sum *other)
{
    bool latest = other->end_ns >= sum->end_ns;

    if (sum->replaced >= REPLACED_BEFORE_COMPACTING)
        compact(sum);
    sum->start_ns = sum->windows ? MIN(sum->start_ns, other->start_ns) : other->start_ns;
    sum->end_ns = MAX(sum->end_ns, other->end_ns);
    sum->windows += other->windows;
    sum->observed_ns += other->observed_ns;
    for (size_t i = 0; i < other->resource.count; i++)
        keep(sum, &sum->resource, &other->resource.items[i], latest);
    return latest;
}

/* A backend may hand a whole number back as either type. */
static uint64_t amount_of(const struct attr *attr, enum unit unit)
{
    if (attr->type == ATTR_INT)
        return (uint64_t)MAX(attr->integer, 0) * (unit == UNIT_SECONDS ? NS_PER_S : 1);
    uint64_t ns = attr->type == ATTR_DOUBLE ? ns_of(attr->real) : 0;
    return unit == UNIT_SECONDS ? ns : (ns + NS_PER_S / 2) / NS_PER_S;
}

static void add_total(struct sum *sum, const struct quantity *row, const struct attr *attr)
{
    sum->totals[row->index] += amount_of(attr, row->unit);
    sum->measured[row->index] = true;
}

static void add_more(struct sum *sum, json_t *totals)
{
    const char *name;
    json_t *value;
    char key[96];

    json_object_foreach (totals, name, value) {
        snprintf(key, sizeof(key), "runprobe.%s", name);
        const struct quantity *row = quantity_find(key);
        if (row && row->merge == MERGE_SUM)
            add_total(sum, row, &(struct attr){key, ATTR_DOUBLE, .real = json_number_value(value)});
    }
}

static void add_attr(struct sum *sum, const struct attr *attr, bool latest)
{
    const struct quantity *row = quantity_find(attr->key);
    enum merge merge = row ? row->merge : MERGE_NONE;

    if (merge == MERGE_NAME || merge == MERGE_LATEST || merge == MERGE_STANDS) {
        keep(sum, &sum->facts, attr, latest);
    } else if (merge == MERGE_SUM) {
        add_total(sum, row, attr);
    } else if (merge == MERGE_WALL && attr->type == ATTR_STRING) {
        wall_rows_add_text(&sum->wall_rows, attr->string);
    } else if (merge == MERGE_LOOPS && attr->type == ATTR_STRING) {
        python_loops_add_text(&sum->loops, attr->string);
    } else if (merge != MERGE_NONE && attr->type == ATTR_STRING) {
        json_auto_t *json = json_loads(attr->string, 0, NULL);
        if (merge == MERGE_ROWS)
            breakdown_add_json(sum->breakdowns, row->index, json);
        else if (merge == MERGE_RANKS)
            rank_times_add_json(&sum->ranks, json);
        else if (merge == MERGE_MORE)
            add_more(sum, json);
        else
            histograms_add_packed(&sum->histograms, row->index, json, &sum->arena);
    }
}

void sum_add_span(struct sum *sum, const struct span *span)
{
    const struct attr *observed = attrs_find(&span->attrs, "runprobe.span.observed_s");
    const struct sum outline = {
        .windows = MIN(MAX(attrs_int(&span->attrs, "runprobe.span.windows", 1), 1), UINT32_MAX),
        .start_ns = span->start_ns,
        .end_ns = span->end_ns,
        .observed_ns = observed ? amount_of(observed, UNIT_SECONDS) : span->end_ns - span->start_ns,
        .resource = span->resource,
    };
    bool latest = extend(sum, &outline);

    for (size_t i = 0; i < span->attrs.count; i++)
        add_attr(sum, &span->attrs.items[i], latest);
}

void sum_add(struct sum *sum, const struct sum *other)
{
    bool latest = extend(sum, other);

    for (size_t i = 0; i < other->facts.count; i++)
        keep(sum, &sum->facts, &other->facts.items[i], latest);
    for (int i = 0; i < SUMMED_COUNT; i++) {
        sum->totals[i] += other->totals[i];
        sum->measured[i] |= other->measured[i];
    }
    breakdowns_merge(sum->breakdowns, other->breakdowns);
    wall_rows_merge(&sum->wall_rows, &other->wall_rows);
    rank_times_merge(&sum->ranks, &other->ranks);
    python_loops_merge(&sum->loops, &other->loops);
    for (size_t i = 0; i < other->histograms.count; i++)
        histograms_add(&sum->histograms, &other->histograms.items[i], &sum->arena);
    sum->arena.failed |= other->arena.failed;
}

/* Takes `json`. "" if it is empty or too long. */
static const char *text_of(struct arena *arena, json_t *json)
{
    AUTO(free) char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));
    size_t size = text ? strlen(text) : 0;

    json_decref(json);
    arena->failed |= !text;
    return size > strlen("{}") && size <= MAX_JSON_SIZE ? arena_text(arena, text) : "";
}

const char *breakdown_text(struct arena *arena, struct breakdown *breakdowns,
                           enum breakdown_kind kind, size_t max_rows)
{
    const char *text = "";

    for (size_t rows = MIN(max_rows, breakdowns[kind].count); !text[0] && rows > 0; rows--) {
        breakdown_rank(breakdowns, kind, rows);
        text = text_of(arena, breakdown_to_json(breakdowns, kind));
    }
    return text;
}

static void put_facts(const struct sum *sum, enum merge merge, struct arena *arena,
                      struct attrs *attrs)
{
    for (size_t i = 0; i < sum->facts.count; i++) {
        const struct quantity *row = quantity_find(sum->facts.items[i].key);
        if (row && row->merge == merge)
            attrs_set(arena, attrs, &sum->facts.items[i]);
    }
}

/* The most important come first, since a limit on their count drops from the end. */
void sum_to_span(struct sum *sum, struct arena *arena, struct span *span)
{
    struct attrs *attrs = &span->attrs;

    arena->failed |= sum->arena.failed;
    span->start_ns = sum->start_ns;
    span->end_ns = sum->end_ns;
    attrs_set_all(arena, &span->resource, &sum->resource);
    put_facts(sum, MERGE_NAME, arena, attrs);
    for (int i = 0; i < SUMMED_COUNT; i++) {
        if (sum->measured[i] && quantities[i].unit == UNIT_SECONDS)
            attrs_set_double(arena, attrs, quantities[i].key, seconds_of(sum->totals[i]));
        else if (sum->measured[i])
            attrs_set_int(arena, attrs, quantities[i].key, (int64_t)sum->totals[i]);
    }
    put_facts(sum, MERGE_LATEST, arena, attrs);
    put_facts(sum, MERGE_STANDS, arena, attrs);
    attrs_set_string(arena, attrs, "runprobe.python.loops",
                     python_loops_text(arena, &sum->loops, MAX_JSON_SIZE));
    wall_rows_to_attrs(arena, &sum->wall_rows, true, MAX_JSON_SIZE, attrs);
    attrs_set_string(arena, attrs, "runprobe.wall.ranks",
                     text_of(arena, rank_times_to_json(&sum->ranks, MAX_JSON_SIZE)));
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++)
        attrs_set_string(arena, attrs, quantity_key(MERGE_ROWS, kind),
                         breakdown_text(arena, sum->breakdowns, kind,
                                        breakdown_infos[kind].span_rows ?: SPAN_MAX_ROWS));
    for (int kind = 0; kind < HISTOGRAM_KINDS; kind++)
        attrs_set_string(arena, attrs, quantity_key(MERGE_BUCKETS, kind),
                         text_of(arena, histograms_to_json(&sum->histograms, kind, true)));
    wall_rows_to_attrs(arena, &sum->wall_rows, false, MAX_JSON_SIZE, attrs);
}

void sum_done(struct sum *sum)
{
    breakdowns_done(sum->breakdowns);
    free(sum->histograms.items);
    wall_rows_done(&sum->wall_rows);
    free(sum->ranks.items);
    python_loops_done(&sum->loops);
    arena_done(&sum->arena);
    *sum = (struct sum){0};
}
