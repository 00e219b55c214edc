#include "exporter/agent/cluster.h"

#include <string.h>

int cluster_watch(struct kube_config *config, const struct settings *settings,
                  struct pod_watch **ret_watch, struct error *error)
{
    const struct pod_watch_options options = {
        .node_name = settings->node_name,
        .rules = {settings->platforms, settings->labels, settings->namespaces, NULL},
        .reads_node = true,
    };

    return pod_watch_new(config, &options, ret_watch, error);
}

/* OTEL_RESOURCE_ATTRIBUTES has the last word. Setting a value takes memory, so only a change does.
 */
static void set_fact(struct outputs *outputs, const char *key, const char *value)
{
    if (!attrs_find(&outputs->config.resource, key) &&
        strcmp(attrs_string(&outputs->resource, key), value) != 0)
        attrs_set_string(&outputs->arena, &outputs->resource, key, value);
}

void cluster_describe_node(struct pod_watch *watch, struct outputs *outputs)
{
    struct node_identity node;

    pod_watch_node(watch, &node);
    set_fact(outputs, "runprobe.node.pool", node.pool);
    set_fact(outputs, "runprobe.node.accelerator", node.accelerator);
}
