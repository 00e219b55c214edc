#include "exporter/model/metric.h"

#include <string.h>

struct metric_point *metric_set_add(struct arena *arena, struct metric_set *set,
                                    const struct metric *description, double value)
{
    struct metric *metric = NULL;

    for (size_t i = 0; i < set->count && !metric; i++)
        if (strcmp(set->metrics[i].name, description->name) == 0)
            metric = &set->metrics[i];
    if (!metric) {
        metric = ARENA_APPEND(arena, set->metrics, set->count);
        if (!metric)
            return NULL;
        *metric = *description;
    }
    struct metric_point *point = ARENA_APPEND(arena, metric->points, metric->point_count);
    if (point)
        point->value = value;
    return point;
}

void metric_set_put(struct arena *arena, struct metric_set *set, const struct metric *description,
                    double value, const char *const *labels)
{
    struct metric_point *point = metric_set_add(arena, set, description, value);

    for (; point && labels && labels[0]; labels += 2)
        attrs_set_string(arena, &point->attrs, labels[0], labels[1]);
}

void metric_set_start_at(struct metric_set *set, uint64_t start_ns)
{
    for (size_t i = 0; i < set->count; i++)
        for (size_t at = 0; at < set->metrics[i].point_count; at++)
            set->metrics[i].points[at].start_ns = set->metrics[i].points[at].start_ns ?: start_ns;
}
