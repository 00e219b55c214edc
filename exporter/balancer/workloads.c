#include "exporter/balancer/workloads.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/balancer/control.h"
#include "exporter/balancer/rations.h"
#include "exporter/balancer/telemetry.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "mapping/cgroup_path.h"

DEFINE_AUTO(FTS *, fts_close)

static bool overlap(const char *a, const char *b)
{
    return cgroup_is_within(a, b) || cgroup_is_within(b, a);
}

/* The protected need the controllers that count their waits. */
static int check_controllers(const struct balancer *balancer, const struct balance_class *class,
                             struct error *error)
{
    bool yields = class->role == ROLE_YIELDING;
    int result = 0;

    for (int resource = 0; result == 0 && resource < RESOURCE_COUNT; resource++)
        if (policy_balances(&balancer->policy, resource) && resource != RESOURCE_NETWORK &&
            (yields || resource != RESOURCE_CPU))
            result = actuator_check(&balancer->knobs, class->cgroup + balancer->mounts.mount_length,
                                    resource, yields && balancer->settings->apply, error);
    return result;
}

static int check_host_has(const struct balancer *balancer, enum resource resource,
                          struct error *error)
{
    char path[PATH_MAX + 32], text[512] = "";

    if (!policy_balances(&balancer->policy, resource))
        return 0;
    SAY(path, "%.*s/cgroup.controllers", (int)balancer->mounts.mount_length, balancer->mounts.root);
    file_read_at(AT_FDCWD, path, text, sizeof(text));
    if (balancer->knobs.v1 || !strstr(text, resource_name(resource)))
        return error_set(error, -ENOTSUP, "balancing %s needs its controller on cgroup v2, and %s",
                         resource_name(resource),
                         balancer->knobs.v1 ? "this host is a hybrid one" : "this tree has none");
    if (resource == RESOURCE_IO &&
        file_read_at(AT_FDCWD, "/proc/pressure/io", text, sizeof(text)) < 0)
        return error_set(error, -ENOTSUP,
                         "balancing io needs pressure stall information; boot with psi=1");
    return 0;
}

static int resolve_cgroup(struct balancer *balancer, struct balance_class *class,
                          struct error *error)
{
    const struct cgroup_mounts *mounts = &balancer->mounts;
    char *path = arena_alloc(&balancer->arena, PATH_MAX);
    struct stat status;

    if (!path)
        return error_no_memory(error);
    if (!realpath(class->cgroup, path) || stat(path, &status) < 0)
        return error_set(error, -errno, "cannot use the cgroup %s: %s", class->cgroup,
                         strerror(errno));
    if (!S_ISDIR(status.st_mode) || !cgroup_is_within(path, mounts->root) ||
        !path[mounts->mount_length])
        return error_set(error, -EINVAL, "%s is not a cgroup under %s", class->cgroup,
                         mounts->root);
    class->cgroup = path;
    for (const struct balance_class *other = balancer->policy.classes; other < class; other++)
        if (other->cgroup && overlap(path, other->cgroup))
            return error_set(error, -EINVAL, "%s and %s overlap, so one cannot yield to the other",
                             other->cgroup, path);
    return check_controllers(balancer, class, error);
}

/* For pods, which may come later. A read-only mount is the usual mistake. */
static int check_tree_is_writable(const struct balancer *balancer, struct error *error)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/cgroup.procs", balancer->knobs.mount);
    if (!balancer->settings->apply || eaccess(path, W_OK) == 0)
        return 0;
    return error_set(error, -errno,
                     "cannot write to %s: %s; run as root, with the cgroup tree mounted read-write",
                     balancer->knobs.mount, strerror(errno));
}

int workloads_resolve_policy(struct balancer *balancer, struct error *error)
{
    const struct settings *settings = balancer->settings;
    struct balance_policy *policy = &balancer->policy;

    *policy = settings->balance ? *settings->balance : BALANCE_EMPTY_POLICY;
    if (!settings->balance) {
        policy->classes[0] = class_with_defaults("protect", ROLE_PROTECTED);
        policy->classes[0].cgroup = settings->protect_cgroup;
        policy->classes[1] = class_with_defaults("yield", ROLE_YIELDING);
        policy->classes[1].cgroup = settings->yield_cgroup;
        policy->class_count = 2;
    }
    policy->hold_ns = settings->hold_ns ?: policy->hold_ns;
    policy->resources = settings->resources ?: policy->resources;
    int result = check_host_has(balancer, RESOURCE_IO, error)
                     ?: check_host_has(balancer, RESOURCE_MEMORY, error);
    for (size_t i = 0; result == 0 && i < policy->class_count; i++) {
        struct balance_class *class = &policy->classes[i];

        class->target_ns = settings->target_ns ?: class->target_ns;
        class->floor_millicores = settings->floor_millicores ?: class->floor_millicores;
        for (int at = 0; at < RATIONS; at++)
            class->floor_bytes[at] = settings->floor_bytes[at] ?: class->floor_bytes[at];
        result = class->cgroup ? resolve_cgroup(balancer, class, error)
                               : check_tree_is_writable(balancer, error);
    }
    return result;
}

static void remove_workload(struct balancer *balancer, struct workload *workload)
{
    control_release(balancer, workload);
    rations_release(balancer, workload);
    if (balancer->contention)
        contention_remove(balancer->contention, workload->id);
    if (balancer->egress)
        egress_remove(balancer->egress, workload->id);
    telemetry_write_span(balancer, workload, true);
    DL_DELETE(balancer->workloads, workload);
    free(workload->path);
    free(workload);
}

static struct workload *add_workload(struct balancer *balancer, uint64_t id, const char *path,
                                     const struct balance_class *class)
{
    AUTO(free) struct workload *workload = calloc(1, sizeof(*workload));
    AUTO(free) char *copy = strdup(path);
    uint64_t target_ns = class->role == ROLE_PROTECTED ? class->target_ns : 0;
    const struct workload *other;
    int count;

    DL_COUNT(balancer->workloads, other, count);
    if (!workload || !copy || count == CONTENTION_MAX_WORKLOADS ||
        (balancer->contention && contention_add(balancer->contention, id, target_ns) < 0) ||
        (balancer->egress && egress_add(balancer->egress, id, !target_ns) < 0)) {
        if (balancer->failures[FAILURE_TOO_MANY]++ == 0)
            log_warn("no room for %s; the limit is %d workloads", path, CONTENTION_MAX_WORKLOADS);
        return NULL;
    }
    workload->id = id;
    workload->path = TAKE(copy);
    workload->cgroup = workload->path + balancer->mounts.mount_length;
    workload->class = class;
    DL_APPEND(balancer->workloads, workload);
    return TAKE(workload);
}

/* `pod` is NULL for a cgroup that the policy names. */
static void keep_workload(struct balancer *balancer, const char *path,
                          const struct balance_class *class, const struct pod_identity *pod)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return;
    struct workload *workload = workloads_find(balancer, status.st_ino);
    if (workload && workload->class != class)
        remove_workload(balancer, TAKE(workload));
    bool is_new = !workload;
    if (is_new && !(workload = add_workload(balancer, status.st_ino, path, class)))
        return;
    workload->found = true;
    if (pod) {
        workload->pod = *pod;
        snprintf(workload->label, sizeof(workload->label), "%s/%s", pod->namespace, pod->name);
    } else {
        TEXT_COPY(workload->pod.run.id, class->run_id);
        TEXT_COPY(workload->label, workload->cgroup);
    }
    if (is_new)
        log_debug("%s is in the class %s", workload->label, class->name);
}

/* A cgroup that the policy names takes all that is under it, and keeps out a pod above it. */
static bool overlaps_named_cgroup(const struct balance_policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->class_count; i++)
        if (policy->classes[i].cgroup && overlap(path, policy->classes[i].cgroup))
            return true;
    return false;
}

static void keep_pod(struct balancer *balancer, const char *path, const char *uid)
{
    const struct pod_identity *pod = pod_table_find(balancer->pods, uid);
    const struct balance_class *class =
        pod && !pod->ended ? class_of_pod(&balancer->policy, pod) : NULL;

    if (class && !overlaps_named_cgroup(&balancer->policy, path))
        keep_workload(balancer, path, class, pod);
}

static bool scan_pods(struct balancer *balancer)
{
    char *roots[] = {balancer->mounts.root, NULL};
    AUTO(fts_close) FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    struct cgroup_place place;

    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_D || !cgroup_path_parse(entry->fts_path, &place))
            continue;
        fts_set(walk, entry, FTS_SKIP);
        if (place.pod_length == entry->fts_pathlen)
            keep_pod(balancer, entry->fts_path, place.pod_uid);
    }
    return walk;
}

void workloads_scan(struct balancer *balancer)
{
    const struct balance_policy *policy = &balancer->policy;
    struct workload *workload, *next;

    for (size_t i = 0; i < policy->class_count; i++)
        if (policy->classes[i].cgroup)
            keep_workload(balancer, policy->classes[i].cgroup, &policy->classes[i], NULL);
    bool complete = !balancer->pods || scan_pods(balancer);
    DL_FOREACH_SAFE (balancer->workloads, workload, next)
        if (!TAKE_OR(workload->found, false) && complete)
            remove_workload(balancer, workload);
    balancer->scan_wanted = !complete;
}

void workloads_clear(struct balancer *balancer)
{
    while (balancer->workloads)
        remove_workload(balancer, balancer->workloads);
}
