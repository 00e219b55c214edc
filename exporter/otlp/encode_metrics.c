#include "exporter/otlp/encode.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/otlp/encode_common.h"

/* The points of one metric that go into a request. */
struct series_run {
    struct arena *arena;
    const struct otlp_metric_options *options;
    const struct metric *metric;
    const struct metric_point *points;
    size_t count;
    uint64_t time_ns;
};

static void encode_exemplars(const struct series_run *run, const struct metric_point *point,
                             Otlp__Exemplar ***ret_items, size_t *ret_count)
{
    size_t count = run->options->exemplars ? point->exemplar_count : 0;
    Otlp__Exemplar **items = arena_alloc(run->arena, count * sizeof(void *));

    for (size_t i = 0; items && i < count; i++) {
        items[i] = encode_message(run->arena, &otlp__exemplar__descriptor);
        if (!items[i])
            return;
        items[i]->time_unix_nano = point->exemplars[i].time_ns;
        items[i]->value_case = OTLP__EXEMPLAR__VALUE_AS_DOUBLE;
        items[i]->as_double = point->exemplars[i].value;
        items[i]->trace_id = ENCODE_ID(point->exemplars[i].trace_id);
        items[i]->span_id = ENCODE_ID(point->exemplars[i].span_id);
    }
    *ret_items = items;
    *ret_count = count;
}

/* The three kinds of point have these fields in common, but no type. The clock can step back. */
#define FILL_POINT(out, run, point)                                                                \
    do {                                                                                           \
        (out)->start_time_unix_nano = MIN((point)->start_ns, (run)->time_ns);                      \
        (out)->time_unix_nano = (run)->time_ns;                                                    \
        encode_attrs((run)->arena, &(point)->attrs, ENCODE_NO_LIMIT, ENCODE_NO_LIMIT,              \
                     &(out)->attributes, &(out)->n_attributes);                                    \
        encode_exemplars(run, point, &(out)->exemplars, &(out)->n_exemplars);                      \
    } while (0)

static void *number_point(const struct series_run *run, const struct metric_point *point)
{
    Otlp__NumberDataPoint *out = encode_message(run->arena, &otlp__number_data_point__descriptor);

    if (!out)
        return NULL;
    FILL_POINT(out, run, point);
    if (run->metric->integral && fabs(point->value) < 0x1p63) {
        out->value_case = OTLP__NUMBER_DATA_POINT__VALUE_AS_INT;
        out->as_int = llround(point->value);
    } else {
        out->value_case = OTLP__NUMBER_DATA_POINT__VALUE_AS_DOUBLE;
        out->as_double = point->value;
    }
    return out;
}

static uint64_t sample_count(const struct metric *metric, const struct metric_point *point)
{
    uint64_t count = 0;

    for (size_t i = 0; i <= metric->bound_count; i++)
        count += point->buckets[i];
    return count;
}

static void *explicit_point(const struct series_run *run, const struct metric_point *point)
{
    Otlp__HistogramDataPoint *out =
        encode_message(run->arena, &otlp__histogram_data_point__descriptor);

    if (!out)
        return NULL;
    FILL_POINT(out, run, point);
    out->count = sample_count(run->metric, point);
    out->optional_sum_case = OTLP__HISTOGRAM_DATA_POINT__OPTIONAL_SUM_SUM;
    out->sum = point->value;
    out->explicit_bounds = (double *)run->metric->bounds;
    out->n_explicit_bounds = run->metric->bound_count;
    out->bucket_counts = (uint64_t *)point->buckets;
    out->n_bucket_counts = run->metric->bound_count + 1;
    return out;
}

/* At scale 0, bucket i is (2^i, 2^(i+1)]. The first of our buckets becomes the zero bucket. */
static void *exponential_point(const struct series_run *run, const struct metric_point *point)
{
    Otlp__ExponentialHistogramDataPoint *out =
        encode_message(run->arena, &otlp__exponential_histogram_data_point__descriptor);
    Otlp__ExponentialHistogramDataPoint__Buckets *positive =
        encode_message(run->arena, &otlp__exponential_histogram_data_point__buckets__descriptor);

    if (!out || !positive)
        return NULL;
    FILL_POINT(out, run, point);
    out->count = sample_count(run->metric, point);
    out->optional_sum_case = OTLP__EXPONENTIAL_HISTOGRAM_DATA_POINT__OPTIONAL_SUM_SUM;
    out->sum = point->value;
    out->zero_threshold = run->metric->bounds[0];
    out->zero_count = point->buckets[0];
    out->positive = positive;
    positive->offset = ilogb(run->metric->bounds[0]);
    positive->bucket_counts = (uint64_t *)point->buckets + 1;
    positive->n_bucket_counts = run->metric->bound_count;
    return out;
}

static void *encode_points(const struct series_run *run,
                           void *(*encode)(const struct series_run *, const struct metric_point *))
{
    void **points = arena_alloc(run->arena, run->count * sizeof(*points));

    for (size_t i = 0; points && i < run->count; i++)
        points[i] = encode(run, &run->points[i]);
    return points;
}

static Otlp__AggregationTemporality temporality(const struct series_run *run)
{
    return run->options->delta ? OTLP__AGGREGATION_TEMPORALITY__AGGREGATION_TEMPORALITY_DELTA
                               : OTLP__AGGREGATION_TEMPORALITY__AGGREGATION_TEMPORALITY_CUMULATIVE;
}

static void set_gauge(const struct series_run *run, Otlp__Metric *out)
{
    out->data_case = OTLP__METRIC__DATA_GAUGE;
    out->gauge = encode_message(run->arena, &otlp__gauge__descriptor);
    if (!out->gauge)
        return;
    out->gauge->data_points = encode_points(run, number_point);
    out->gauge->n_data_points = run->count;
}

static void set_sum(const struct series_run *run, Otlp__Metric *out)
{
    out->data_case = OTLP__METRIC__DATA_SUM;
    out->sum = encode_message(run->arena, &otlp__sum__descriptor);
    if (!out->sum)
        return;
    out->sum->data_points = encode_points(run, number_point);
    out->sum->n_data_points = run->count;
    out->sum->aggregation_temporality = temporality(run);
    out->sum->is_monotonic = true;
}

static void set_explicit(const struct series_run *run, Otlp__Metric *out)
{
    out->data_case = OTLP__METRIC__DATA_HISTOGRAM;
    out->histogram = encode_message(run->arena, &otlp__histogram__descriptor);
    if (!out->histogram)
        return;
    out->histogram->data_points = encode_points(run, explicit_point);
    out->histogram->n_data_points = run->count;
    out->histogram->aggregation_temporality = temporality(run);
}

static void set_exponential(const struct series_run *run, Otlp__Metric *out)
{
    out->data_case = OTLP__METRIC__DATA_EXPONENTIAL_HISTOGRAM;
    out->exponential_histogram =
        encode_message(run->arena, &otlp__exponential_histogram__descriptor);
    if (!out->exponential_histogram)
        return;
    out->exponential_histogram->data_points = encode_points(run, exponential_point);
    out->exponential_histogram->n_data_points = run->count;
    out->exponential_histogram->aggregation_temporality = temporality(run);
}

static void add_metric(const struct series_run *run, Otlp__ScopeMetrics *scope)
{
    const struct metric *metric = run->metric;
    Otlp__Metric *out = ENCODE_APPEND(run->arena, scope, metrics, &otlp__metric__descriptor);

    if (!out)
        return;
    out->name = encode_text(run->arena, metric->name);
    out->description = encode_text(run->arena, metric->description);
    out->unit = encode_text(run->arena, metric->unit);
    if (metric->kind == METRIC_GAUGE)
        set_gauge(run, out);
    else if (metric->kind == METRIC_COUNTER)
        set_sum(run, out);
    else if (run->options->exponential && metric->bound_count > 0)
        set_exponential(run, out);
    else
        set_explicit(run, out);
}

static void add_metrics(struct series_run run, const struct metric_set *metrics, size_t first,
                        size_t count, Otlp__ScopeMetrics *scope)
{
    for (size_t i = 0; i < metrics->count && count > 0; i++) {
        run.metric = &metrics->metrics[i];
        if (first >= run.metric->point_count) {
            first -= run.metric->point_count;
            continue;
        }
        size_t available = run.metric->point_count - first;
        run.points = run.metric->points + first;
        run.count = available < count ? available : count;
        add_metric(&run, scope);
        count -= run.count;
        first = 0;
    }
}

const ProtobufCMessage *encode_metrics(struct arena *arena, const struct metric_set *metrics,
                                       size_t first, size_t count,
                                       const struct otlp_metric_options *options)
{
    struct series_run run = {.arena = arena, .options = options, .time_ns = metrics->time_ns};
    Otlp__ExportMetricsServiceRequest *request =
        encode_message(arena, &otlp__export_metrics_service_request__descriptor);

    if (!request)
        return NULL;
    Otlp__ResourceMetrics *group =
        ENCODE_APPEND(arena, request, resource_metrics, &otlp__resource_metrics__descriptor);
    if (!group)
        return NULL;
    Otlp__ScopeMetrics *scope =
        ENCODE_APPEND(arena, group, scope_metrics, &otlp__scope_metrics__descriptor);
    if (!scope)
        return NULL;
    group->resource = encode_resource(arena, &metrics->resource);
    scope->scope = encode_scope(arena);
    add_metrics(run, metrics, first, count, scope);
    return arena->failed ? NULL : &request->base;
}

size_t encode_count_points(const struct metric_set *metrics)
{
    size_t count = 0;

    for (size_t i = 0; i < metrics->count; i++)
        count += metrics->metrics[i].point_count;
    return count;
}
