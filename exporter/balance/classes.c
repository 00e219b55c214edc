#include "exporter/balance/classes.h"

#include <string.h>

struct balance_class class_with_defaults(const char *name, enum balance_role role)
{
    return (struct balance_class){
        .name = name,
        .role = role,
        .min_priority = INT32_MIN,
        .max_priority = INT32_MAX,
        .target_ns = NS_PER_MS,
        .floor_millicores = 100,
        .floor_bytes = {
            [RESOURCE_IO] = 1 << 20, [RESOURCE_MEMORY] = 256 << 20, [RESOURCE_NETWORK] = 1 << 20}};
}

static bool is_listed(const char *const *names, const char *name)
{
    for (; names && *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

bool policy_protects_namespace(const struct balance_policy *policy, const char *namespace)
{
    return is_listed(policy->protected_namespaces, namespace);
}

static bool selects(const struct balance_class *class, const struct pod_identity *pod)
{
    for (size_t i = 0; i < POD_MAX_KEPT_LABELS; i++)
        if (class->labels[i] &&
            (!pod->labels[i].present || strcmp(class->labels[i], pod->labels[i].value) != 0))
            return false;
    return !class->cgroup && pod->priority >= class->min_priority &&
           pod->priority <= class->max_priority &&
           (!class->namespaces || is_listed(class->namespaces, pod->namespace)) &&
           (!class->run_kinds || is_listed(class->run_kinds, pod->run.kind));
}

/* A replica of unknown company is taken to have some. */
static bool is_distributed(const struct run_identity *run)
{
    return run->replica_count ? run->replica_count > 1 : run->role[0] || run->index >= 0;
}

const struct balance_class *class_of_pod(const struct balance_policy *policy,
                                         const struct pod_identity *pod)
{
    const struct balance_class *yielding = NULL;

    for (size_t i = 0; i < policy->class_count; i++) {
        const struct balance_class *class = &policy->classes[i];
        if (!selects(class, pod))
            continue;
        if (class->role == ROLE_PROTECTED && policy_protects_namespace(policy, pod->namespace))
            return class;
        if (class->role == ROLE_YIELDING && !yielding && (class->gpu || pod->gpus == 0) &&
            (class->distributed || !is_distributed(&pod->run)))
            yielding = class;
    }
    return yielding;
}

bool policy_selects_pods(const struct balance_policy *policy)
{
    for (size_t i = 0; i < policy->class_count; i++)
        if (!policy->classes[i].cgroup)
            return true;
    return false;
}

uint64_t policy_least_target_ns(const struct balance_policy *policy)
{
    uint64_t least_ns = UINT64_MAX;

    for (size_t i = 0; i < policy->class_count; i++)
        if (policy->classes[i].role == ROLE_PROTECTED && policy->classes[i].target_ns < least_ns)
            least_ns = policy->classes[i].target_ns;
    return least_ns;
}

bool cgroup_is_within(const char *path, const char *ancestor)
{
    size_t length = strlen(ancestor);

    return strncmp(path, ancestor, length) == 0 && (path[length] == '/' || !path[length]);
}

bool weights_compare(const char *yielding, const char *protected)
{
    const char *slash = strrchr(yielding, '/');

    return slash && strncmp(yielding, protected, slash - yielding + 1) == 0;
}
