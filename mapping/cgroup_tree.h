/* Every cgroup under the root by its id, kept for a while after it is removed. Times are monotonic.
 */
#pragma once

#include "exporter/base/cleanup.h"
#include "mapping/cgroup_path.h"
#include "mapping/slurm.h"

struct cgroup_node {
    uint64_t id;
    uint64_t created_ns; /* 0 if it was found by a scan */
    uint64_t emptied_ns; /* 0 while it holds a process, or is yet to */
    uint64_t removed_ns;
    struct cgroup_place place;
    uint64_t pod_cgroup, container_cgroup; /* it or its ancestors; 0 outside a pod */
    bool in_job;                           /* the pod is a Slurm job, and the container a step */
    char *path;
};

struct cgroup_tree;

/* With `only_pod` set, all of the tree is one pod of that uid, whatever its paths say. */
int cgroup_tree_new(const char *root, const char *only_pod, size_t max_nodes,
                    struct cgroup_tree **ret_tree);
void cgroup_tree_free(struct cgroup_tree *tree);
DEFINE_AUTO(struct cgroup_tree *, cgroup_tree_free)

/* Call before any cgroup is added. `site` must outlive the tree. */
void cgroup_tree_find_jobs(struct cgroup_tree *tree, const struct slurm_site *site);

/* Brings the tree in line with the file system: at the start, and after a notice was lost. */
int cgroup_tree_scan(struct cgroup_tree *tree, uint64_t now_ns);
/* NULL if the parent is unknown or the tree is full. */
struct cgroup_node *cgroup_tree_add(struct cgroup_tree *tree, uint64_t id, uint64_t parent,
                                    const char *name, uint64_t created_ns);
struct cgroup_node *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id);
/* In the order in which they were added, from NULL to NULL. */
const struct cgroup_node *cgroup_tree_next(const struct cgroup_tree *tree,
                                           const struct cgroup_node *node);
void cgroup_node_remove(struct cgroup_node *node, uint64_t now_ns);
/* Forgets the cgroups that were removed before `cutoff_ns`. */
void cgroup_tree_expire(struct cgroup_tree *tree, uint64_t cutoff_ns);

struct cgroup_tree_stats {
    size_t nodes;
    uint64_t refused;
};

void cgroup_tree_stats(const struct cgroup_tree *tree, struct cgroup_tree_stats *ret_stats);
