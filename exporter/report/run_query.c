#include "exporter/report/run_query.h"

#include "exporter/model/run_filter.h"

struct tenant tenant_of(const struct span *span)
{
    return (struct tenant){attrs_string(&span->resource, "k8s.cluster.name"),
                           attrs_string(&span->resource, "k8s.namespace.name")};
}

bool query_chooses(const struct run_query *query, const struct span *span)
{
    struct tenant tenant = tenant_of(span);
    struct run_filter filter = {.namespaces = query->namespaces, .cluster = query->cluster};
    struct run_labels labels = {.namespace = tenant.namespace, .cluster = tenant.cluster};

    return run_filter_admits(&filter, &labels) && attrs_find(&span->attrs, "runprobe.schema");
}
