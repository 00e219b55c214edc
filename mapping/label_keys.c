#include "mapping/label_keys.h"

#include <ctype.h>
#include <string.h>

#include "exporter/base/text.h"
#include "mapping/pod_fields.h"

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

const struct label_keys default_label_keys = {
    .workload_class = {"runprobe/workload-class"},
    .classes = {"training", "tuning", "service", "inference", "notebook", "pipeline", "batch",
                "other"},
    .node_pool = {"cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup",
                  "karpenter.sh/nodepool", "alpha.eksctl.io/nodegroup-name",
                  "kubernetes.azure.com/agentpool", "agentpool"},
    /* Azure's own key only names the maker, so it comes last. */
    .accelerator = {"cloud.google.com/gke-accelerator", "cloud.google.com/gke-tpu-accelerator",
                    "k8s.amazonaws.com/accelerator", "karpenter.k8s.aws/instance-gpu-name",
                    "nvidia.com/gpu.product", "amd.com/gpu.product-name",
                    "kubernetes.azure.com/accelerator"},
};

static const char *first_value(const json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        if (pod_tag(object, *keys)[0])
            return pod_tag(object, *keys);
    return "";
}

const char *label_keys_class(const struct label_keys *keys, const json_t *pod)
{
    keys = keys ?: &default_label_keys;
    const char *value = first_value(pod, keys->workload_class);

    for (const char *const *known = keys->classes; *known; known++)
        if (strcmp(*known, value) == 0)
            return *known;
    return NULL;
}

void label_keys_read_node(const struct label_keys *keys, const json_t *node,
                          struct node_identity *ret)
{
    keys = keys ?: &default_label_keys;
    TEXT_COPY(ret->pool, first_value(node, keys->node_pool));
    TEXT_COPY(ret->accelerator, first_value(node, keys->accelerator));
}

static bool is_word(const char *text, size_t length, size_t size, const char *characters)
{
    return length > 0 && length < size && strspn(text, characters) == length && isalnum(text[0]) &&
           isalnum(text[length - 1]);
}

bool label_value_is_valid(const char *value)
{
    return is_word(value, strlen(value), LABEL_SIZE,
                   LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.");
}

bool label_key_is_valid(const char *key)
{
    const char *slash = strchr(key, '/');

    return (!slash || is_word(key, slash - key, NAME_SIZE, LOWER_CASE_AND_DIGITS "-.")) &&
           label_value_is_valid(slash ? slash + 1 : key);
}
