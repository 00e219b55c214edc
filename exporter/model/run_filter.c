#include "exporter/model/run_filter.h"

#include <string.h>

#include "exporter/base/text.h"

bool run_filter_admits(const struct run_filter *filter, const struct run_labels *run)
{
    const char *const *chosen = filter->namespaces;

    for (const char *const *word = filter->words; word && *word; word++)
        if (!strcasestr(run->id, *word) && !strcasestr(run->name, *word) &&
            !strcasestr(run->project, *word))
            return false;
    while (chosen && *chosen && strcmp(*chosen, run->namespace) != 0)
        chosen++;
    return (!chosen || *chosen) && (!filter->name || strcmp(filter->name, run->name) == 0) &&
           (!filter->id_prefix || text_starts_with(run->id, filter->id_prefix)) &&
           (!filter->cluster || strcmp(filter->cluster, run->cluster) == 0);
}

struct run_labels run_labels_of(const struct attrs *run, const char *namespace, const char *cluster)
{
    return (struct run_labels){attrs_string(run, "ml.run.id"), attrs_string(run, "ml.run.name"),
                               attrs_string(run, "ml.run.project"), namespace, cluster};
}
