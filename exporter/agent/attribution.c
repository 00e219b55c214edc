#include "exporter/agent/attribution.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/probe/probes.h"
#include "exporter/record/wall_account.h"
#include "mapping/platform_rules.h"

static struct measures *inbox_of(struct attribution *attribution, const struct cgroup_node *node)
{
    const struct cgroup_node *pod = cgroup_tree_find(attribution->tree, node->pod_cgroup);
    struct owner owner = {node->place.pod_uid, node->place.container_id, node->pod_cgroup,
                          node->container_cgroup, pod ? pod->created_ns : 0};

    return ledger_inbox(attribution->ledger, &owner);
}

/* What the API server does for pods, the cgroups themselves do for Slurm's jobs and steps. */
static void note_job(struct attribution *attribution, const struct cgroup_node *node)
{
    struct pod_identity job;

    if (!node || !node->in_job || node->id != node->container_cgroup ||
        !slurm_identify(node->path, &attribution->slurm, &job))
        return;
    if (!node->removed_ns) {
        pod_table_put(attribution->jobs, &job, clock_wall_ns());
    } else if (node->id == node->pod_cgroup) {
        /* Only Slurm knows whether it succeeded. */
        TEXT_COPY(job.end_reason, "Ended");
        pod_table_delete(attribution->jobs, &job, clock_wall_ns());
        pod_table_expire(attribution->jobs, clock_wall_ns());
    }
}

static int scan(struct attribution *attribution)
{
    int result = cgroup_tree_scan(attribution->tree, clock_monotonic_ns());

    for (const struct cgroup_node *node = NULL; (node = cgroup_tree_next(attribution->tree, node));)
        note_job(attribution, node);
    return result;
}

static int look_for_jobs(struct attribution *attribution, size_t max_jobs)
{
    const struct settings *settings = attribution->settings;

    if (!settings || attribution->only_pod ||
        platform_rules_find(settings->platforms, SLURM_PLATFORM)->off)
        return 0;
    uname(&attribution->system);
    attribution->slurm = (struct slurm_site){settings->cluster_name,
                                             settings->node_name ?: attribution->system.nodename};
    cgroup_tree_find_jobs(attribution->tree, &attribution->slurm);
    return pod_table_new(max_jobs, &attribution->jobs);
}

static void on_notice(void *context, const struct cgroup_notice *notice)
{
    struct attribution *attribution = context;
    struct cgroup_node *node = cgroup_tree_find(attribution->tree, notice->id);

    if (notice->change == CGROUP_CREATED)
        note_job(attribution, cgroup_tree_add(attribution->tree, notice->id, notice->parent,
                                              notice->name, notice->time_ns));
    if (notice->change == CGROUP_CREATED || !node)
        return;
    if (notice->change == CGROUP_REMOVED) {
        cgroup_node_remove(node, notice->time_ns);
        note_job(attribution, node);
        attribution->removals++;
    } else {
        node->emptied_ns = notice->change == CGROUP_EMPTIED ? notice->time_ns : 0;
    }
    /* A run of which nothing is measured still gets a span, which says why. */
    if (notice->change == CGROUP_POPULATED && node->id == node->pod_cgroup && attribution->ledger)
        inbox_of(attribution, node);
    attribution->has_newcomer |= notice->change == CGROUP_POPULATED;
    attribution->a_pod_emptied |= node->emptied_ns && node->id == node->pod_cgroup;
}

int attribution_start(struct attribution *attribution, size_t max_cgroups, struct error *error)
{
    const char *root = attribution->mounts->root;
    const char *only_pod = attribution->only_pod ? attribution->only_pod->cgroup_uid : NULL;

    if (cgroup_tree_new(root, only_pod, NODES_PER_CGROUP * max_cgroups, &attribution->tree) < 0 ||
        look_for_jobs(attribution, max_cgroups) < 0)
        return error_no_memory(error);
    /* Notices first, so that no cgroup is made unseen between the two. */
    int result = cgroup_notices_start(root, on_notice, attribution, &attribution->notices, error);
    /*
     * Old kernels charge maps to RLIMIT_MEMLOCK, which a pod cannot raise. Every signal is off
     * there, and the agent stays up to say so.
     */
    if (result < 0 && !probes_kernel_is_too_old())
        return result;
    attribution->has_newcomer = true;
    result = scan(attribution);
    return result < 0 ? error_set(error, result, "cannot list %s: %s", root, strerror(-result)) : 0;
}

void attribution_done(struct attribution *attribution)
{
    cgroup_notices_free(TAKE(attribution->notices));
    cgroup_tree_free(TAKE(attribution->tree));
    pod_table_free(TAKE(attribution->jobs));
}

void attribution_update(struct attribution *attribution)
{
    uint64_t lost = cgroup_notices_lost(attribution->notices);

    cgroup_notices_read(attribution->notices);
    if (lost != attribution->notices_lost_at_scan && scan(attribution) == 0)
        attribution->notices_lost_at_scan = lost;
}

/* A measure can be read before the notice of its cgroup is. */
static const struct cgroup_node *find_node(struct attribution *attribution, uint64_t cgroup)
{
    const struct cgroup_node *node = cgroup_tree_find(attribution->tree, cgroup);

    if (node)
        return node;
    attribution_update(attribution);
    return cgroup_tree_find(attribution->tree, cgroup);
}

static const struct pod_identity *find_pod(void *context, const char *uid)
{
    const struct attribution *attribution = context;
    const struct pod_identity *job =
        attribution->jobs ? pod_table_find(attribution->jobs, uid) : NULL;

    if (job)
        return job;
    return attribution->pods ? pod_table_find(attribution->pods, uid) : attribution->only_pod;
}

static struct measures *measures_of(void *context, uint64_t cgroup)
{
    struct attribution *attribution = context;
    const struct cgroup_node *node = find_node(attribution, cgroup);

    return node ? inbox_of(attribution, node) : ledger_inbox(attribution->ledger, NULL);
}

static bool is_removed(void *context, uint64_t cgroup)
{
    const struct cgroup_node *node = find_node(context, cgroup);

    return !node || node->removed_ns;
}

static void describe_pod(struct attribution *attribution, const char *own_uid, const char *uid,
                         struct neighbor *neighbor)
{
    const struct pod_identity *own = find_pod(attribution, own_uid);
    const struct pod_identity *pod = find_pod(attribution, uid);
    bool same_namespace = own && pod && strcmp(own->namespace, pod->namespace) == 0;

    if (strcmp(own_uid, uid) == 0 ||
        (same_namespace && own->run.id[0] && strcmp(own->run.id, pod->run.id) == 0))
        neighbor->kind = NEIGHBOR_OWN_RUN;
    else if (!pod || !own)
        TEXT_COPY(neighbor->name, "(another pod)");
    else if (!pod->namespace[0])
        TEXT_COPY(neighbor->name, pod->run.id);
    else if (same_namespace || attribution->name_foreign_neighbors)
        snprintf(neighbor->name, sizeof(neighbor->name), "%s/%.63s", pod->namespace, pod->name);
    else
        TEXT_COPY(neighbor->name, "(a pod in another namespace)");
}

static void describe_holder(void *context, uint64_t cgroup, uint64_t holder, const char *comm,
                            struct neighbor *ret_neighbor)
{
    struct attribution *attribution = context;
    const struct cgroup_node *own = cgroup_tree_find(attribution->tree, cgroup);
    const struct cgroup_node *other = cgroup_tree_find(attribution->tree, holder);
    struct neighbor neighbor = {.kind = NEIGHBOR_WORKLOAD};

    TEXT_COPY(neighbor.name, comm);
    if (other && !other->pod_cgroup)
        neighbor.kind = NEIGHBOR_SYSTEM;
    else if (other && own)
        describe_pod(attribution, own->place.pod_uid, other->place.pod_uid, &neighbor);
    *ret_neighbor = neighbor;
}

static struct whereabouts locate(void *context, uint64_t cgroup)
{
    struct attribution *attribution = context;
    const struct cgroup_node *node = find_node(attribution, cgroup);
    const struct pod_identity *pod = node ? find_pod(attribution, node->place.pod_uid) : NULL;

    if (!node || (pod ? !pod->run.id[0] : !attribution->pods))
        return (struct whereabouts){0};
    struct whereabouts where = {node->pod_cgroup, true,
                                pod && !pod->run.is_apart &&
                                    (pod->run.replica_count > 1 || pod->run.role[0])};
    for (size_t i = 0; pod && i < pod->container_count; i++)
        if (strcmp(pod->containers[i].id, node->place.container_id) == 0)
            where.in_main_container = pod->containers[i].role == CONTAINER_MAIN;
    return where;
}

static uint64_t emptied_ns(void *context, uint64_t cgroup)
{
    const struct attribution *attribution = context;
    const struct cgroup_node *node = cgroup_tree_find(attribution->tree, cgroup);

    return node ? node->emptied_ns : 1; /* forgotten, so emptied long ago */
}

static void read_limits(void *context, uint64_t cgroup, struct resource_limits *limits)
{
    struct attribution *attribution = context;
    const struct cgroup_node *node = cgroup_tree_find(attribution->tree, cgroup);

    if (!node || node->removed_ns)
        return;
    if (attribution->only_pod)
        cgroup_limits_read(attribution->mounts, node->path, true, limits);
    else
        cgroup_limits_read_cached(attribution->mounts, node->path, &attribution->limits, limits);
}

struct probe_sink attribution_sink(struct attribution *attribution)
{
    return (struct probe_sink){measures_of, is_removed,   describe_holder,
                               locate,      wall_account, attribution};
}

struct ledger_sources attribution_sources(struct attribution *attribution)
{
    return (struct ledger_sources){find_pod, emptied_ns, read_limits, attribution};
}
