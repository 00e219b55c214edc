#include "exporter/export/delta.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <uthash.h>

/* By position, as the arrays move when they grow. */
struct series {
    UT_hash_handle hh;
    size_t metric, point;
};

static void table_done(struct series_table *table)
{
    HASH_CLEAR(hh, table->index);
    arena_done(&table->arena);
    *table = (struct series_table){0};
}

static void write_key_part(FILE *out, const struct attr *attr)
{
    fprintf(out, "\n%s\t%d", attr->key, attr->type);
    if (attr->type == ATTR_STRING)
        fputs(attr->string, out);
    else if (attr->type == ATTR_DOUBLE)
        fprintf(out, "%a", attr->real);
    else
        fprintf(out, "%" PRId64, attr->type == ATTR_INT ? attr->integer : attr->boolean);
}

/* Attributes hold no control characters, so the separators are unambiguous. Free the key. */
static char *key_of(const struct metric *metric, const struct metric_point *point)
{
    AUTO(free) char *key = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&key, &size);

    if (!out)
        return NULL;
    fputs(metric->name, out);
    for (size_t i = 0; i < point->attrs.count; i++)
        write_key_part(out, &point->attrs.items[i]);
    bool failed = ferror(out);
    return fclose(out) != 0 || failed ? NULL : TAKE(key);
}

static struct metric_point *find(const struct series_table *table, const char *key)
{
    struct series *series;

    HASH_FIND_STR(table->index, key, series);
    return series ? &table->metrics.metrics[series->metric].points[series->point] : NULL;
}

static void *duplicate(struct arena *arena, const void *source, size_t size)
{
    void *copy = arena_alloc(arena, size);

    return copy && size ? memcpy(copy, source, size) : copy;
}

static struct metric *place_metric(struct series_table *table, const struct metric *metric)
{
    struct metric_set *set = &table->metrics;
    struct arena *arena = &table->arena;
    struct metric copy = *metric;

    for (size_t i = 0; i < set->count; i++)
        if (strcmp(set->metrics[i].name, metric->name) == 0)
            return &set->metrics[i];
    copy.name = arena_text(arena, metric->name);
    copy.unit = arena_text(arena, metric->unit ?: "");
    copy.description = arena_text(arena, metric->description ?: "");
    copy.bounds = duplicate(arena, metric->bounds, metric->bound_count * sizeof(double));
    copy.points = NULL;
    copy.point_count = 0;

    struct metric *place = arena->failed ? NULL : ARENA_APPEND(arena, set->metrics, set->count);
    if (place)
        *place = copy;
    return place;
}

/* A new point at zero, or NULL. */
static struct metric_point *insert(struct series_table *table, const char *key,
                                   const struct metric *metric, const struct attrs *attrs,
                                   uint64_t start_ns)
{
    struct arena *arena = &table->arena;
    struct metric *home = place_metric(table, metric);
    struct series *series = arena_alloc(arena, sizeof(*series));
    const char *own_key = duplicate(arena, key, strlen(key) + 1);
    struct metric_point zero = {.start_ns = start_ns};

    zero.buckets = arena_alloc(arena, (metric->bound_count + 1) * sizeof(uint64_t));
    attrs_set_all(arena, &zero.attrs, attrs);
    if (!home || !series || !own_key || arena->failed)
        return NULL;
    struct metric_point *point = ARENA_APPEND(arena, home->points, home->point_count);
    if (!point)
        return NULL;
    *point = zero;
    *series =
        (struct series){.metric = home - table->metrics.metrics, .point = point - home->points};
    HASH_ADD_KEYPTR(hh, table->index, own_key, strlen(own_key), series);
    return series->hh.tbl ? point : NULL;
}

static size_t bucket_count(const struct metric *metric)
{
    return metric->kind == METRIC_HISTOGRAM ? metric->bound_count + 1 : 0;
}

/* `before` is NULL to add all of `now`. */
static void add_change(const struct metric *metric, struct metric_point *sum,
                       const struct metric_point *now, const struct metric_point *before)
{
    uint64_t *buckets = (uint64_t *)sum->buckets;

    if (metric->kind == METRIC_GAUGE)
        sum->value = now->value;
    else
        sum->value += now->value - (before ? before->value : 0);
    for (size_t i = 0; i < bucket_count(metric); i++)
        buckets[i] += now->buckets[i] - (before ? before->buckets[i] : 0);
}

static bool has_restarted(const struct metric *metric, const struct metric_point *now,
                          const struct metric_point *before)
{
    for (size_t i = 0; i < bucket_count(metric); i++)
        if (now->buckets[i] < before->buckets[i])
            return true;
    return now->start_ns != before->start_ns || now->value < before->value;
}

/* Those that are new since the last snapshot, and at most as many as there are buckets. */
static void add_exemplars(struct delta *delta, const struct metric *metric,
                          struct metric_point *sum, const struct metric_point *now)
{
    for (size_t i = 0; i < now->exemplar_count && sum->exemplar_count <= metric->bound_count; i++) {
        if (now->exemplars[i].time_ns <= delta->previous.metrics.time_ns)
            continue;
        struct metric_exemplar *exemplar =
            ARENA_APPEND(&delta->unsent.arena, sum->exemplars, sum->exemplar_count);
        if (exemplar)
            *exemplar = now->exemplars[i];
    }
}

/* Makes every allocation that counting will need, so that a snapshot counts whole or not at all. */
static bool reserve(struct delta *delta, struct series_table *next, const struct metric *metric,
                    const struct metric_point *now)
{
    AUTO(free) char *key = key_of(metric, now);
    struct metric_point *copy = key ? insert(next, key, metric, &now->attrs, now->start_ns) : NULL;
    uint64_t last_ns = delta->previous.metrics.time_ns;

    if (!copy)
        return false;
    add_change(metric, copy, now, NULL);
    bool continues = find(&delta->previous, key) && now->start_ns < last_ns;
    struct metric_point *sum = find(&delta->unsent, key)
                                   ?: insert(&delta->unsent, key, metric, &now->attrs,
                                             continues ? last_ns : now->start_ns);
    if (sum)
        add_exemplars(delta, metric, sum, now);
    return sum;
}

static void count_changes(struct delta *delta, const struct series_table *next)
{
    for (const struct series *series = next->index; series; series = series->hh.next) {
        const struct metric *metric = &next->metrics.metrics[series->metric];
        const struct metric_point *now = &metric->points[series->point];
        const struct metric_point *before = find(&delta->previous, series->hh.key);
        struct metric_point *sum = find(&delta->unsent, series->hh.key);
        if (sum)
            add_change(metric, sum, now,
                       before && !has_restarted(metric, now, before) ? before : NULL);
    }
}

int delta_add(struct delta *delta, const struct metric_set *snapshot)
{
    struct series_table next = {.metrics.time_ns = snapshot->time_ns}, *unsent = &delta->unsent;
    bool reserved = true;

    unsent->arena.failed = false;
    if (unsent->metrics.resource.count == 0)
        attrs_set_all(&unsent->arena, &unsent->metrics.resource, &snapshot->resource);
    for (size_t i = 0; i < snapshot->count; i++)
        for (size_t j = 0; reserved && j < snapshot->metrics[i].point_count; j++)
            reserved =
                reserve(delta, &next, &snapshot->metrics[i], &snapshot->metrics[i].points[j]);
    if (!reserved) {
        table_done(&next);
        return -ENOMEM;
    }
    count_changes(delta, &next);
    unsent->metrics.time_ns = snapshot->time_ns;
    table_done(&delta->previous);
    delta->previous = next;
    return 0;
}

void delta_mark_sent(struct delta *delta)
{
    table_done(&delta->unsent);
}

void delta_done(struct delta *delta)
{
    table_done(&delta->previous);
    table_done(&delta->unsent);
}
