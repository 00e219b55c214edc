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
