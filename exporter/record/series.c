#include "exporter/record/series.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/model/syscall_names.h"
#include "exporter/model/window.h"

/* After the counters that totals feed. */
enum {
    FAMILY_DNS = COUNTERS,
    FAMILY_OFFCPU_DURATION,
    FAMILY_BLOCK,
    FAMILY_BLOCK_BYTES,
    FAMILY_FLUSH,
    FAMILY_SYSCALL,
    FAMILY_SYSCALL_ERRORS,
    FAMILY_COUNT,
};

static const struct {
    struct metric metric;
    const char *label_key;
} families[FAMILY_COUNT] = {
    [FAMILY_DNS] = {{"runprobe.dns.duration", "s", "Time from a DNS query to its outcome",
                     .kind = METRIC_HISTOGRAM},
                    "runprobe.dns.outcome"},
    [COUNTER_RETRANSMITS] = {{"runprobe.tcp.retransmits", "{segment}", "TCP segments sent again",
                              .kind = METRIC_COUNTER, .integral = true},
                             "runprobe.tcp.phase"},
    [FAMILY_OFFCPU_DURATION] = {{"runprobe.offcpu.duration", "s", "Finished waits of threads",
                                 .kind = METRIC_HISTOGRAM},
                                "runprobe.offcpu.reason"},
    [COUNTER_WAITS] = {{"runprobe.offcpu.time", "s",
                        "Thread time spent waiting, open waits included", .kind = METRIC_COUNTER},
                       "runprobe.offcpu.reason"},
    [FAMILY_BLOCK] = {{"runprobe.block.duration", "s",
                       "Time from making a block request to its completion",
                       .kind = METRIC_HISTOGRAM},
                      "runprobe.device.type"},
    [FAMILY_BLOCK_BYTES] = {{"runprobe.block.io", "By", "Bytes of completed block requests",
                             .kind = METRIC_COUNTER, .integral = true},
                            "runprobe.device.type"},
    [FAMILY_FLUSH] = {{"runprobe.block.flush.duration", "s", "Time to flush a disk's write cache",
                       .kind = METRIC_HISTOGRAM},
                      "runprobe.device.type"},
    [COUNTER_WALL] = {{"runprobe.wall.time", "s", "Time of runs' loops, by what it was spent on",
                       .kind = METRIC_COUNTER},
                      "runprobe.wall.class"},
    [FAMILY_SYSCALL] = {{"runprobe.syscall.duration", "s", "Time in the chosen system calls",
                         .kind = METRIC_HISTOGRAM},
                        "runprobe.syscall.name"},
    [FAMILY_SYSCALL_ERRORS] = {{"runprobe.syscall.errors", "{call}", "Those that failed",
                                .kind = METRIC_COUNTER, .integral = true},
                               "runprobe.syscall.name"},
    [COUNTER_ACTS] = {{"runprobe.activity.notable", "{act}", "Acts that jobs seldom need",
                       .kind = METRIC_COUNTER, .integral = true},
                      "runprobe.activity.kind"},
    [COUNTER_GPU] = {{"runprobe.gpu.time", "s", "Time of the GPUs that runs' processes were on",
                      .kind = METRIC_COUNTER},
                     "runprobe.gpu.state"},
    [COUNTER_GPU_THROTTLED] = {{"runprobe.gpu.throttled.time", "s",
                                "Time of those GPUs at a clock lowered by heat or hardware",
                                .kind = METRIC_COUNTER},
                               NULL},
    [COUNTER_GPU_ERRORS] = {{"runprobe.gpu.errors", "{error}", "Errors that those GPUs reported",
                             .kind = METRIC_COUNTER, .integral = true},
                            "error.type"},
    [COUNTER_CPU] = {{"runprobe.cpu.time", "s", "Thread time spent on a CPU",
                      .kind = METRIC_COUNTER},
                     NULL},
};

/* Hashed as bytes, so it has no padding and starts zeroed. Only the overflow has no class. */
struct series_key {
    char namespace[LABEL_SIZE], workload_class[LABEL_SIZE];
    char label[SYSCALL_NAME_SIZE], direction[8];
    uint64_t family;
};

struct series {
    struct series_key key;
    uint64_t start_ns, changed_ns;
    uint64_t sum;
    uint64_t buckets[HISTOGRAM_BUCKETS];
    struct metric_exemplar exemplar; /* none while its time is 0 */
    UT_hash_handle hh;
};

struct series_table {
    struct series *series;
    size_t room, used; /* in Prometheus's series, beside each metric's last overflow point */
    double bounds[HISTOGRAM_BUCKETS - 1];
};

/* What the series of one call share. */
struct source {
    struct series_table *table;
    struct series_key key;
    uint64_t since_ns;
};

static bool is_histogram(uint64_t family)
{
    return families[family].metric.kind == METRIC_HISTOGRAM;
}

/* In Prometheus a histogram is a series for each bucket, its sum and its count. */
static size_t width_of(uint64_t family)
{
    return is_histogram(family) ? HISTOGRAM_BUCKETS + 2 : 1;
}

/* A metric's last overflow point has no label, and its room is set aside from the start. */
static size_t room_for(const struct series_key *key)
{
    return key->workload_class[0] || key->label[0] || key->direction[0] ? width_of(key->family) : 0;
}

int series_table_new(size_t max_series, struct series_table **ret_table)
{
    struct series_table *table = calloc(1, sizeof(*table));

    if (!table)
        return -ENOMEM;
    table->room = max_series;
    for (int family = 0; family < FAMILY_COUNT; family++)
        table->room -= MIN(table->room, width_of(family));
    for (size_t i = 0; i < ARRAY_SIZE(table->bounds); i++)
        table->bounds[i] = ldexp(1, HISTOGRAM_FIRST_EXPONENT + (int)i);
    *ret_table = table;
    return 0;
}

void series_table_free(struct series_table *table)
{
    if (table)
        series_table_expire(table, UINT64_MAX);
    free(table);
}

/*
 * What costs more and says less stops sooner: namespaces' histograms, then their counters. The rest
 * is for overflow points that keep their own labels, so that a sum by reason or outcome holds.
 */
static bool fits(const struct series_table *table, const struct series_key *key)
{
    size_t percent = !key->workload_class[0] ? 100 : is_histogram(key->family) ? 60 : 80;

    return !room_for(key) || table->used + room_for(key) <= table->room * percent / 100;
}

static struct series_key coarser(struct series_key key)
{
    if (!key.workload_class[0])
        return (struct series_key){.family = key.family};
    memset(key.namespace, 0, sizeof(key.namespace));
    memset(key.workload_class, 0, sizeof(key.workload_class));
    return key;
}

static struct series *find_or_add(struct series_table *table, struct series_key key,
                                  uint64_t since_ns)
{
    struct series *series = NULL;

    for (;; key = coarser(key)) {
        HASH_FIND(hh, table->series, &key, sizeof(key), series);
        if (series || fits(table, &key))
            break;
    }
    if (series || !(series = calloc(1, sizeof(*series))))
        return series;
    series->key = key;
    series->start_ns = since_ns;
    HASH_ADD(hh, table->series, key, sizeof(key), series);
    if (!series->hh.tbl) {
        free(series);
        return NULL;
    }
    table->used += room_for(&key);
    return series;
}

static void add(const struct source *source, int family, const char *label, const char *direction,
                uint64_t amount, const uint64_t *buckets)
{
    struct series_key key = source->key;

    if (!amount && !buckets)
        return;
    key.family = family;
    TEXT_COPY(key.label, label);
    TEXT_COPY(key.direction, direction);
    struct series *series = find_or_add(source->table, key, source->since_ns);
    if (!series)
        return;
    series->changed_ns = source->since_ns;
    series->sum += amount;
    for (int i = 0; buckets && i < HISTOGRAM_BUCKETS; i++)
        series->buckets[i] += buckets[i];
}

static void add_histogram(const struct source *source, const struct histogram *histogram)
{
    static const struct {
        int family;
        const char *direction;
    } places[HISTOGRAM_KINDS] = {
        [HISTOGRAM_DNS] = {FAMILY_DNS, NULL},
        [HISTOGRAM_OFFCPU] = {FAMILY_OFFCPU_DURATION, NULL},
        [HISTOGRAM_READ] = {FAMILY_BLOCK, "read"},
        [HISTOGRAM_WRITE] = {FAMILY_BLOCK, "write"},
        [HISTOGRAM_FLUSH] = {FAMILY_FLUSH, NULL},
        [HISTOGRAM_SYSCALL] = {FAMILY_SYSCALL, NULL},
    };
    const char *direction = places[histogram->kind].direction;

    add(source, places[histogram->kind].family, histogram->label, direction, histogram->sum_ns,
        histogram->buckets);
    add(source, histogram->kind == HISTOGRAM_SYSCALL ? FAMILY_SYSCALL_ERRORS : FAMILY_BLOCK_BYTES,
        histogram->label, direction, histogram->amount, NULL);
}

void series_table_add(struct series_table *table, const char *namespace, const char *workload_class,
                      const struct measures *measures, uint64_t since_ns)
{
    struct source source = {.table = table, .since_ns = since_ns};
    const uint64_t *totals = measures->totals;

    TEXT_COPY(source.key.namespace, namespace);
    TEXT_COPY(source.key.workload_class, workload_class[0] ? workload_class : "other");
    for (size_t i = 0; i < measures->histograms.count; i++)
        add_histogram(&source, &measures->histograms.items[i]);
    for (int i = 0; i < TOTAL_COUNT; i++)
        if (quantities[i].counter)
            add(&source, quantities[i].counter, quantities[i].counter_label, NULL, totals[i], NULL);
    for (int i = 0; i < WALL_CLASSES; i++)
        add(&source, COUNTER_WALL, wall_class_names[i], NULL, measures->wall.by[i], NULL);
    add(&source, COUNTER_RETRANSMITS, "established", NULL,
        totals[TOTAL_TCP_RETRANSMITTED] - totals[TOTAL_TCP_CONNECT], NULL);
}

/* Sets the family and labels of the histogram that counted an event. False if none did. */
static bool place_event(const struct span_event *event, struct series_key *key)
{
    const char *operation = attrs_string(&event->attrs, "runprobe.block.operation");

    if (text_starts_with(event->name, "runprobe.dns."))
        key->family = FAMILY_DNS;
    else if (text_starts_with(event->name, "runprobe.block."))
        key->family = strcmp(operation, "flush") == 0 ? FAMILY_FLUSH : FAMILY_BLOCK;
    else if (text_starts_with(event->name, "runprobe.offcpu."))
        key->family = FAMILY_OFFCPU_DURATION;
    else
        return false;
    /* A finished wait is named after its reason; any other name matches no series. */
    TEXT_COPY(key->label, key->family == FAMILY_OFFCPU_DURATION
                              ? strrchr(event->name, '.') + 1
                              : attrs_string(&event->attrs, families[key->family].label_key));
    TEXT_COPY(key->direction, key->family == FAMILY_BLOCK ? operation : NULL);
    return true;
}

/* The longest event of the latest windows, which close together. */
void series_table_add_exemplars(struct series_table *table, const char *namespace,
                                const char *workload_class, const struct span *span)
{
    for (size_t i = 0; i < span->event_count; i++) {
        double seconds = event_seconds(&span->events[i]);
        struct series_key key = {0};
        struct series *series = NULL;

        TEXT_COPY(key.namespace, namespace);
        TEXT_COPY(key.workload_class, workload_class[0] ? workload_class : "other");
        if (seconds > 0 && place_event(&span->events[i], &key))
            HASH_FIND(hh, table->series, &key, sizeof(key), series);
        /* Timed at the span's end: by its event's time, a delta export would take it for old. */
        if (series &&
            (span->end_ns > series->exemplar.time_ns ||
             (span->end_ns == series->exemplar.time_ns && seconds > series->exemplar.value)))
            series->exemplar =
                (struct metric_exemplar){span->trace_id, span->span_id, span->end_ns, seconds};
    }
}

void series_table_expire(struct series_table *table, uint64_t cutoff_ns)
{
    struct series *series, *next;

    HASH_ITER (hh, table->series, series, next) {
        if (series->changed_ns >= cutoff_ns)
            continue;
        table->used -= room_for(&series->key);
        HASH_DEL(table->series, series);
        free(series);
    }
}

size_t series_table_count(const struct series_table *table)
{
    size_t count = 0;

    for (const struct series *series = table->series; series; series = series->hh.next)
        count += width_of(series->key.family);
    return count;
}

static void label_point(struct arena *arena, struct attrs *attrs, const struct series_key *key)
{
    if (!key->workload_class[0])
        attrs_set_bool(arena, attrs, "otel.metric.overflow", true);
    attrs_set_string(arena, attrs, "k8s.namespace.name", key->namespace);
    attrs_set_string(arena, attrs, "runprobe.workload.class", key->workload_class);
    attrs_set_string(arena, attrs, "disk.io.direction", key->direction);
    attrs_set_string(arena, attrs, families[key->family].label_key, key->label);
}

void series_table_export(const struct series_table *table, struct arena *arena,
                         struct metric_set *set)
{
    for (const struct series *series = table->series; series; series = series->hh.next) {
        struct metric metric = families[series->key.family].metric;
        bool has_buckets = is_histogram(series->key.family);

        metric.bounds = has_buckets ? table->bounds : NULL;
        metric.bound_count = has_buckets ? ARRAY_SIZE(table->bounds) : 0;
        struct metric_point *point = metric_set_add(
            arena, set, &metric, metric.integral ? (double)series->sum : seconds_of(series->sum));
        if (!point)
            return;
        point->start_ns = series->start_ns;
        point->buckets = has_buckets ? series->buckets : NULL;
        label_point(arena, &point->attrs, &series->key);
        if (series->exemplar.time_ns &&
            ARENA_APPEND(arena, point->exemplars, point->exemplar_count))
            point->exemplars[0] = series->exemplar;
    }
}
