#include "exporter/report/run_query.h"

struct tenant tenant_of(const struct span *span)
{
    return (struct tenant){attrs_string(&span->resource, "k8s.cluster.name"),
                           attrs_string(&span->resource, "k8s.namespace.name")};
}

static bool is_among(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

bool query_chooses(const struct run_query *query, const struct span *span)
{
    struct tenant tenant = tenant_of(span);

    return (!query->namespaces || is_among(tenant.namespace, query->namespaces)) &&
           (!query->cluster || strcmp(query->cluster, tenant.cluster) == 0) &&
           attrs_find(&span->attrs, "runprobe.schema");
}
