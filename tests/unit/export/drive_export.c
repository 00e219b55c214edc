/*
 * Drives the export layer from the OTEL_* variables and lines of "COMMAND ARGUMENT". Each answer
 * ends with a line of "= RESULT ERROR".
 */
#include <jansson.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/export/sender.h"
#include "exporter/otlp/json_decode.h"
#include "exporter/otlp/prometheus.h"
#include "exporter/store/store.h"

static struct otlp_sender *sender;
static struct store *store;
static uint64_t store_cap = UINT64_MAX;
static int64_t slice = RUN_TRACE;
static struct error error;

static void *must(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void read_attrs(struct arena *arena, json_t *object, struct attrs *attrs)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (json_is_boolean(value))
            attrs_set_bool(arena, attrs, key, json_is_true(value));
        else
            attrs_set_string(arena, attrs, key, json_string_value(value));
    }
}

static void read_point(struct arena *arena, const json_t *object, struct metric_point *point)
{
    const json_t *counts = json_object_get(object, "buckets");
    uint64_t *buckets = arena_alloc(arena, json_array_size(counts) * sizeof(*buckets));

    read_attrs(arena, json_object_get(object, "attrs"), &point->attrs);
    point->start_ns = integer_at(object, "start");
    point->value = json_number_value(json_object_get(object, "value"));
    for (size_t i = 0; i < json_array_size(counts); i++)
        buckets[i] = json_integer_value(json_array_get(counts, i));
    point->buckets = buckets;
    if (integer_at(object, "exemplar_at"))
        *(struct metric_exemplar *)must(ARENA_APPEND(
            arena, point->exemplars, point->exemplar_count)) = (struct metric_exemplar){
            {"sixteen bytes id"}, {"eight id"}, integer_at(object, "exemplar_at"), 0.375};
}

static void read_metric(struct arena *arena, const json_t *object, struct metric *metric)
{
    static const double bounds[] = {0.25, 0.5, 1};
    const json_t *points = json_object_get(object, "points");

    *metric = (struct metric){.name = text_at(object, "name"),
                              .unit = text_at(object, "unit"),
                              .description = text_at(object, "description"),
                              .kind = integer_at(object, "kind"),
                              .integral = json_is_true(json_object_get(object, "integral"))};
    if (metric->kind == METRIC_HISTOGRAM) {
        metric->bounds = bounds;
        metric->bound_count = ARRAY_SIZE(bounds);
    }
    for (size_t i = 0; i < json_array_size(points); i++)
        read_point(arena, json_array_get(points, i),
                   must(ARENA_APPEND(arena, metric->points, metric->point_count)));
}

static int use_metrics(const char *text, bool print)
{
    AUTO_ARENA arena = {0};
    json_t *root = json_loads(text, 0, NULL), *list = json_object_get(root, "metrics");
    struct metric_set set = {.time_ns = integer_at(root, "time")};
    int result = 0;

    read_attrs(&arena, json_object_get(root, "resource"), &set.resource);
    for (size_t i = 0; i < json_array_size(list); i++)
        read_metric(&arena, json_array_get(list, i),
                    must(ARENA_APPEND(&arena, set.metrics, set.count)));
    if (print)
        result = prometheus_write(&set, stdout);
    else
        otlp_sender_add_metrics(sender, &set);
    json_decref(root);
    return result;
}

static int print_health(void)
{
    AUTO_ARENA arena = {0};
    struct metric_set set = {0};

    otlp_sender_add_health(sender, &arena, &set);
    return prometheus_write(&set, stdout);
}

static int add_span(void *context, const struct span *span)
{
    (void)context;
    if (store)
        return otlp_sender_store_span(sender, store, &span->trace_id, slice, span, &error);
    otlp_sender_add_span(sender, span);
    return 0;
}

static int run(const char *command, const char *argument)
{
    if (strcmp(command, "spans") == 0)
        return otlp_json_decode_spans(argument, strlen(argument), add_span, NULL, &error);
    if (strcmp(command, "metrics") == 0 || strcmp(command, "prometheus") == 0)
        return use_metrics(argument, command[0] == 'p');
    if (strcmp(command, "store") == 0)
        return store_open(argument, store_cap, &store, &error);
    if (strcmp(command, "cap") == 0) {
        store_cap = strtoull(argument, NULL, 10);
        return 0;
    }
    if (strcmp(command, "slice") == 0) {
        slice = strtoll(argument, NULL, 10);
        return 0;
    }
    if (strcmp(command, "replay") == 0)
        return otlp_sender_replay_from(sender, store, UNSENT_OF_AGENT,
                                       strtoull(argument, NULL, 10));
    if (strcmp(command, "tick") == 0) {
        otlp_sender_tick(sender);
        return 0;
    }
    if (strcmp(command, "flush") == 0)
        return otlp_sender_flush(sender, strtoull(argument, NULL, 10) * NS_PER_S, &error);
    if (strcmp(command, "wants_metrics") == 0)
        return otlp_sender_wants_metrics(sender);
    return strcmp(command, "health") == 0 ? print_health() : -EINVAL;
}

int main(void)
{
    struct otlp_config config;
    AUTO(free) char *line = NULL;
    size_t capacity = 0;
    int failure = otlp_config_load(&config, &error) ?: otlp_sender_new(&config, &sender, &error);

    if (failure)
        log_error("%s", error.text);
    while (!failure && getline(&line, &capacity, stdin) > 0) {
        char *argument = line;
        const char *command = strsep(&argument, " ");
        int result = run(command, strsep(&argument, "\n"));
        printf("= %d %s\n", result, result < 0 ? error.text : "");
        fflush(stdout);
    }
    otlp_sender_free(sender);
    store_free(store);
    otlp_config_done(&config);
    return failure != 0;
}
