#include "mapping/cgroup_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <sys/stat.h>
#include <uthash.h>

#include "exporter/base/file.h"
#include "exporter/base/text.h"

struct item {
    struct cgroup_node node;
    uint64_t scan;
    UT_hash_handle hh;
};

struct cgroup_tree {
    char root[PATH_MAX];
    char only_pod[POD_UID_SIZE];
    const struct slurm_site *slurm;
    struct item *items;
    size_t max_nodes;
    uint64_t scan, refused;
};

DEFINE_AUTO(FTS *, fts_close)

int cgroup_tree_new(const char *root, const char *only_pod, size_t max_nodes,
                    struct cgroup_tree **ret_tree)
{
    struct cgroup_tree *tree = calloc(1, sizeof(*tree));

    if (!tree)
        return -ENOMEM;
    snprintf(tree->root, sizeof(tree->root), "%s", root);
    TEXT_COPY(tree->only_pod, only_pod);
    tree->max_nodes = max_nodes;
    *ret_tree = tree;
    return 0;
}

void cgroup_tree_find_jobs(struct cgroup_tree *tree, const struct slurm_site *site)
{
    tree->slurm = site;
}

static void delete_item(struct cgroup_tree *tree, struct item *item)
{
    HASH_DEL(tree->items, item);
    free(item->node.path);
    free(item);
}

void cgroup_tree_free(struct cgroup_tree *tree)
{
    while (tree && tree->items)
        delete_item(tree, tree->items);
    free(tree);
}

static struct item *find_item(const struct cgroup_tree *tree, uint64_t id)
{
    struct item *item = NULL;

    HASH_FIND(hh, tree->items, &id, sizeof(id), item);
    return item;
}

struct cgroup_node *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id)
{
    struct item *item = find_item(tree, id);

    return item ? &item->node : NULL;
}

const struct cgroup_node *cgroup_tree_next(const struct cgroup_tree *tree,
                                           const struct cgroup_node *node)
{
    const struct item *item = node ? ((const struct item *)node)->hh.next : tree->items;

    return item ? &item->node : NULL;
}

static bool place_in_job(const struct cgroup_tree *tree, struct cgroup_node *node)
{
    struct pod_identity job;

    node->in_job = tree->slurm && slurm_identify(node->path, tree->slurm, &job);
    if (node->in_job) {
        TEXT_COPY(node->place.pod_uid, job.cgroup_uid);
        TEXT_COPY(node->place.container_id, job.containers[0].id);
    }
    return node->in_job;
}

/* Slurm removes a job's cgroup between steps. Late measures of the old one must not end the new. */
static void succeed_earlier_cgroups(const struct cgroup_tree *tree, const struct cgroup_node *job)
{
    for (struct item *item = tree->items; item; item = item->hh.next)
        if (item->node.in_job && strcmp(item->node.place.pod_uid, job->place.pod_uid) == 0)
            item->node.pod_cgroup = job->id;
}

static void place_node(const struct cgroup_tree *tree, struct cgroup_node *node,
                       const struct cgroup_node *parent)
{
    if (tree->only_pod[0])
        TEXT_COPY(node->place.pod_uid, tree->only_pod);
    else if (!place_in_job(tree, node) && !cgroup_path_parse(node->path, &node->place))
        return;
    bool same_pod = parent && strcmp(parent->place.pod_uid, node->place.pod_uid) == 0;
    bool same_container =
        same_pod && strcmp(parent->place.container_id, node->place.container_id) == 0;
    node->pod_cgroup = same_pod ? parent->pod_cgroup : node->id;
    node->container_cgroup = same_container ? parent->container_cgroup : node->id;
    if (node->in_job && !same_pod)
        succeed_earlier_cgroups(tree, node);
}

/* A full tree gives up the oldest removed cgroup, if there is one. */
static bool make_room(struct cgroup_tree *tree, const struct cgroup_node *keep)
{
    if (HASH_COUNT(tree->items) < tree->max_nodes)
        return true;
    for (struct item *item = tree->items; item; item = item->hh.next) {
        if (item->node.removed_ns && &item->node != keep) {
            delete_item(tree, item);
            return true;
        }
    }
    return false;
}

static struct item *add_item(struct cgroup_tree *tree, uint64_t id,
                             const struct cgroup_node *parent, const char *path)
{
    AUTO(free) struct item *item = make_room(tree, parent) ? calloc(1, sizeof(*item)) : NULL;
    AUTO(free) char *copy = strndup(path, PATH_MAX - 1);

    if (item && copy) {
        item->node = (struct cgroup_node){.id = id, .path = copy};
        item->scan = tree->scan;
        place_node(tree, &item->node, parent);
        HASH_ADD(hh, tree->items, node.id, sizeof(id), item);
    }
    if (!item || !item->hh.tbl) {
        tree->refused++;
        return NULL;
    }
    copy = NULL;
    return TAKE(item);
}

struct cgroup_node *cgroup_tree_add(struct cgroup_tree *tree, uint64_t id, uint64_t parent,
                                    const char *name, uint64_t created_ns)
{
    const struct cgroup_node *above = cgroup_tree_find(tree, parent);
    struct item *item = find_item(tree, id);
    char path[PATH_MAX];

    if (!item && above) {
        snprintf(path, sizeof(path), "%s/%s", above->path, name);
        item = add_item(tree, id, above, path);
    }
    if (!item)
        return NULL;
    item->node.created_ns = created_ns;
    return &item->node;
}

void cgroup_node_remove(struct cgroup_node *node, uint64_t now_ns)
{
    node->emptied_ns = node->emptied_ns ?: now_ns;
    node->removed_ns = node->removed_ns ?: now_ns;
}

/* Only for a cgroup that was known before: a notice of its filling or emptying may be lost. */
static void recheck_population(struct cgroup_node *node, uint64_t now_ns)
{
    char path[PATH_MAX + 16], events[128];

    snprintf(path, sizeof(path), "%s/cgroup.events", node->path);
    if (node->id == node->pod_cgroup && file_read_at(AT_FDCWD, path, events, sizeof(events)) > 0)
        node->emptied_ns = strstr(events, "populated 1") ? 0 : node->emptied_ns ?: now_ns;
}

static void visit(struct cgroup_tree *tree, FTSENT *entry, uint64_t now_ns)
{
    struct stat status;

    if (stat(entry->fts_path, &status) < 0)
        return;
    /* A cgroup's id is its directory's inode number. */
    entry->fts_number = (long)status.st_ino;
    struct item *item = find_item(tree, status.st_ino);
    if (!item) {
        add_item(tree, status.st_ino, cgroup_tree_find(tree, entry->fts_parent->fts_number),
                 entry->fts_path);
        return;
    }
    item->scan = tree->scan;
    recheck_population(&item->node, now_ns);
}

int cgroup_tree_scan(struct cgroup_tree *tree, uint64_t now_ns)
{
    char *roots[] = {tree->root, NULL};
    AUTO(fts_close) FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);

    if (!walk)
        return -errno;
    tree->scan++;
    for (FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_D)
            visit(tree, entry, now_ns);
    for (struct item *item = tree->items; item; item = item->hh.next)
        if (item->scan != tree->scan)
            cgroup_node_remove(&item->node, now_ns);
    return 0;
}

void cgroup_tree_expire(struct cgroup_tree *tree, uint64_t cutoff_ns)
{
    struct item *item, *next;

    HASH_ITER (hh, tree->items, item, next)
        if (item->node.removed_ns && item->node.removed_ns < cutoff_ns)
            delete_item(tree, item);
}

void cgroup_tree_stats(const struct cgroup_tree *tree, struct cgroup_tree_stats *ret_stats)
{
    *ret_stats = (struct cgroup_tree_stats){HASH_COUNT(tree->items), tree->refused};
}
