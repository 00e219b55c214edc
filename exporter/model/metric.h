/* A cumulative snapshot of metrics, ready to encode. Its strings and arrays live in an arena. */
#pragma once

#include "exporter/model/span.h"

enum metric_kind { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM };

struct metric_exemplar {
    struct trace_id trace_id;
    struct span_id span_id;
    uint64_t time_ns;
    double value;
};

struct metric_point {
    struct attrs attrs;
    uint64_t start_ns;       /* a series that expired and came back has a new start */
    double value;            /* a histogram's sum */
    const uint64_t *buckets; /* a histogram's bound_count + 1 counts, each for its bucket alone */
    struct metric_exemplar *exemplars;
    size_t exemplar_count;
};

struct metric {
    const char *name, *unit, *description;
    enum metric_kind kind;
    bool integral; /* a counter or gauge whose values are whole numbers */
    /* Inclusive upper bounds: consecutive powers of two, in seconds. */
    const double *bounds;
    size_t bound_count;
    struct metric_point *points;
    size_t point_count;
};

struct metric_set {
    struct attrs resource;
    uint64_t time_ns;
    struct metric *metrics;
    size_t count;
};

#define METRIC_COUNT_OF(name, unit, description)                                                   \
    {                                                                                              \
        name, unit, description, METRIC_COUNTER, .integral = true                                  \
    }
#define METRIC_LEVEL_OF(name, unit, description)                                                   \
    {                                                                                              \
        name, unit, description, METRIC_GAUGE, .integral = true                                    \
    }

/* Appends a point to the metric that `description` names, adding that first. NULL on failure. */
struct metric_point *metric_set_add(struct arena *arena, struct metric_set *set,
                                    const struct metric *description, double value);
/* The same. `labels` is keys and values in turn, up to a NULL key; a NULL value is left out. */
void metric_set_put(struct arena *arena, struct metric_set *set, const struct metric *description,
                    double value, const char *const *labels);
/* For the points that have no start yet. */
void metric_set_start_at(struct metric_set *set, uint64_t start_ns);

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
