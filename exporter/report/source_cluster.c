#include "exporter/report/source_cluster.h"

#include <string.h>
#include <sys/param.h>

/* A list does not say where its runs are, so it is asked for more than will be shown. */
enum { LISTED_FOR_EACH_SHOWN = 8 };

struct cluster_source {
    struct span_source source;
    struct span_source *all;
    const char *cluster;
    char name[512];
};

struct filter {
    const char *cluster;
    span_visitor visitor;
    void *context;
};

static int visit_if_in_cluster(void *context, const struct span *span)
{
    const struct filter *filter = context;

    return strcmp(attrs_string(&span->resource, "k8s.cluster.name"), filter->cluster) == 0
               ? filter->visitor(filter->context, span)
               : 0;
}

static int read_trace(struct span_source *source, const struct trace_id *run, int64_t slice,
                      span_visitor visitor, void *context, size_t *damaged, struct error *error)
{
    const struct cluster_source *own = (struct cluster_source *)source;
    struct filter filter = {own->cluster, visitor, context};

    return own->all->read_trace(own->all, run, slice, visit_if_in_cluster, &filter, damaged, error);
}

static int list_runs(struct span_source *source, size_t max, struct trace_id **ret_runs,
                     size_t *ret_count, struct error *error)
{
    struct span_source *all = ((struct cluster_source *)source)->all;
    size_t asked = MIN(max, SIZE_MAX / LISTED_FOR_EACH_SHOWN) * LISTED_FOR_EACH_SHOWN;

    return all->list_runs(all, asked, ret_runs, ret_count, error);
}

static void free_source(struct span_source *source)
{
    span_source_free(((struct cluster_source *)source)->all);
    free(source);
}

struct span_source *source_of_cluster(struct span_source *all, const char *cluster)
{
    struct cluster_source *own = calloc(1, sizeof(*own));

    if (!own) {
        span_source_free(all);
        return NULL;
    }
    own->source = (struct span_source){read_trace, list_runs, free_source, own->name};
    own->all = all;
    own->cluster = cluster;
    snprintf(own->name, sizeof(own->name), "%s (cluster %s)", all->name, cluster);
    return &own->source;
}
