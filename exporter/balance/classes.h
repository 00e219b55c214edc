/* The operator's policy: which workloads are protected, and which yield to them. */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/model/resource.h"
#include "mapping/identity.h"

enum { BALANCE_MAX_CLASSES = 32 };

enum balance_role { ROLE_PROTECTED, ROLE_YIELDING };

/* It names one cgroup, or else selects the pods that meet all of its conditions. */
struct balance_class {
    const char *name;
    enum balance_role role;
    const char *cgroup, *run_id;

    const char *labels[POD_MAX_KEPT_LABELS]; /* the value wanted for each of `label_keys`, if any */
    const char *const *namespaces, *const *run_kinds; /* NULL-terminated; NULL for any */
    int32_t min_priority, max_priority;
    bool distributed, gpu; /* whether such pods yield too */

    uint64_t target_ns, floor_millicores, floor_bytes[RATIONS];
};

struct balance_policy {
    struct balance_class classes[BALANCE_MAX_CLASSES];
    size_t class_count;
    const char *label_keys[POD_MAX_KEPT_LABELS + 1];
    const char *const *protected_namespaces;
    uint64_t hold_ns, cool_down_ns;
    unsigned resources; /* a bit for each */
};

#define BALANCE_EMPTY_POLICY                                                                       \
    ((struct balance_policy){                                                                      \
        .hold_ns = 30 * NS_PER_S, .cool_down_ns = 60 * NS_PER_S, .resources = 1 << RESOURCE_CPU})

static inline bool policy_balances(const struct balance_policy *policy, enum resource resource)
{
    return policy->resources >> resource & 1;
}

struct balance_class class_with_defaults(const char *name, enum balance_role role);

/* The first class that protects the pod, else the first that makes it yield, else NULL. */
const struct balance_class *class_of_pod(const struct balance_policy *policy,
                                         const struct pod_identity *pod);
bool policy_selects_pods(const struct balance_policy *policy);
bool policy_protects_namespace(const struct balance_policy *policy, const char *namespace);
uint64_t policy_least_target_ns(const struct balance_policy *policy);

/* Whether `path` is `ancestor` or lies under it. Neither ends in a slash. */
bool cgroup_is_within(const char *path, const char *ancestor);
/* Weights compare siblings, so the yielding cgroup must be one of the protected one's branch. */
bool weights_compare(const char *yielding, const char *protected);
