/* The agent's use of Kubernetes: the settings that shape its watch, and what it learns of the node.
 */
#pragma once

#include "exporter/agent/outputs.h"
#include "mapping/pod_watch.h"

/* Takes `config`, also when it fails. */
int cluster_watch(struct kube_config *config, const struct settings *settings,
                  struct pod_watch **ret_watch, struct error *error);
/* Puts the node's pool and accelerator on the resource, once they are known. Call after a drain. */
void cluster_describe_node(struct pod_watch *watch, struct outputs *outputs);
