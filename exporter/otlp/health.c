#include "exporter/otlp/health.h"

#include <string.h>

static struct metric *find_or_add(struct arena *arena, struct metric_set *metrics,
                                  const struct health_metric *health)
{
    for (size_t i = 0; i < metrics->count; i++)
        if (strcmp(metrics->metrics[i].name, health->name) == 0)
            return &metrics->metrics[i];

    struct metric *metric = ARENA_APPEND(arena, metrics->metrics, metrics->count);
    if (metric)
        *metric = (struct metric){.name = health->name,
                                  .unit = health->unit,
                                  .description = health->description,
                                  .kind = health->kind,
                                  .integral = true};
    return metric;
}

void health_add(struct arena *arena, struct metric_set *metrics, const struct health_metric *health,
                uint64_t value, const char *const *labels)
{
    struct metric *metric = find_or_add(arena, metrics, health);

    if (!metric)
        return;
    struct metric_point *point = ARENA_APPEND(arena, metric->points, metric->point_count);
    if (!point)
        return;
    point->value = (double)value;
    for (; labels && *labels; labels += 2)
        attrs_set_string(arena, &point->attrs, labels[0], labels[1]);
}
