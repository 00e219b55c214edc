#include "mapping/pod_table.h"

#include <errno.h>
#include <string.h>
#include <uthash.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"

#define KEEP_DELETED_NS (300 * NS_PER_S)

struct entry {
    char key[POD_UID_SIZE];
    struct pod_identity pod;
    bool deleted;
    uint64_t deleted_ns;
    uint64_t list; /* the last one that had the pod */
    UT_hash_handle hh;
};

struct pod_table {
    struct entry *entries;
    size_t max_pods;
    uint64_t list, evicted, dropped;
};

int pod_table_new(size_t max_pods, struct pod_table **ret_table)
{
    struct pod_table *table = calloc(1, sizeof(*table));

    if (!table)
        return -ENOMEM;
    table->max_pods = max_pods;
    *ret_table = table;
    return 0;
}

void pod_table_free(struct pod_table *table)
{
    if (!table)
        return;
    struct entry *next = table->entries;
    HASH_CLEAR(hh, table->entries);
    while (next) {
        struct entry *entry = next;
        next = entry->hh.next;
        free(entry);
    }
    free(table);
}

static struct entry *find_entry(const struct pod_table *table, const char *cgroup_uid)
{
    struct entry *entry;

    HASH_FIND_STR(table->entries, cgroup_uid, entry);
    return entry;
}

static void remove_entry(struct pod_table *table, struct entry *entry)
{
    HASH_DEL(table->entries, entry);
    free(entry);
}

const struct pod_identity *pod_table_find(const struct pod_table *table, const char *cgroup_uid)
{
    const struct entry *entry = find_entry(table, cgroup_uid);

    return entry ? &entry->pod : NULL;
}

/* A pod that ended before every pod here is not worth a place. */
static bool make_room(struct pod_table *table, const struct pod_identity *pod)
{
    uint64_t earliest = pod->ended && pod->finished_ns ? pod->finished_ns : UINT64_MAX;
    struct entry *victim = NULL;

    if (HASH_COUNT(table->entries) < table->max_pods)
        return true;
    for (struct entry *entry = table->entries; entry; entry = entry->hh.next) {
        if (entry->pod.ended && entry->pod.finished_ns < earliest) {
            earliest = entry->pod.finished_ns;
            victim = entry;
        }
    }
    if (!victim)
        return false;
    remove_entry(table, victim);
    table->evicted++;
    return true;
}

static struct entry *add_entry(struct pod_table *table, const struct pod_identity *pod)
{
    struct entry *entry = make_room(table, pod) ? calloc(1, sizeof(*entry)) : NULL;

    if (entry) {
        memcpy(entry->key, pod->cgroup_uid, sizeof(entry->key));
        HASH_ADD_STR(table->entries, key, entry);
        if (entry->hh.tbl)
            return entry;
    }
    free(entry);
    table->dropped++;
    return NULL;
}

static bool has_container(const struct pod_identity *pod, const char *id)
{
    for (size_t i = 0; i < pod->container_count; i++)
        if (strcmp(pod->containers[i].id, id) == 0)
            return true;
    return false;
}

/* Newer ids come first, so the oldest are the ones that do not fit. */
static void keep_containers(struct pod_identity *pod, const struct pod_identity *earlier)
{
    for (size_t i = 0; i < earlier->container_count; i++)
        if (pod->container_count < POD_MAX_CONTAINERS &&
            !has_container(pod, earlier->containers[i].id))
            pod->containers[pod->container_count++] = earlier->containers[i];
}

static void keep_history(struct pod_identity *pod, const struct pod_identity *earlier)
{
    /* A job that is deleted before its pods, or a changed label, must not move a pod's time. */
    if (earlier->run.id[0] && strcmp(earlier->run.id, pod->run.id) != 0) {
        pod->run = earlier->run;
        TEXT_COPY(pod->workload_class, earlier->workload_class);
    }
    if (earlier->started_ns && (!pod->started_ns || earlier->started_ns < pod->started_ns))
        pod->started_ns = earlier->started_ns;
    if (!pod->addresses[0][0])
        memcpy(pod->addresses, earlier->addresses, sizeof(pod->addresses));
    if (!pod->finished_ns)
        pod->finished_ns = earlier->finished_ns;
    if (pod->exit_code < 0 && earlier->end_reason[0])
        pod->exit_code = earlier->exit_code;
    if (earlier->ended || !pod->end_reason[0])
        TEXT_COPY(pod->end_reason, earlier->end_reason);
    pod->ended |= earlier->ended;
}

static struct entry *store(struct pod_table *table, const struct pod_identity *pod, uint64_t now_ns)
{
    struct entry *entry = find_entry(table, pod->cgroup_uid);
    struct pod_identity merged = *pod;

    if (!entry)
        entry = add_entry(table, pod);
    if (!entry)
        return NULL;
    keep_containers(&merged, &entry->pod);
    /* A static pod comes back under a new uid, and a stale list can miss a pod that lives. */
    if (!entry->deleted && strcmp(entry->pod.uid, pod->uid) == 0)
        keep_history(&merged, &entry->pod);
    if (merged.ended && !merged.finished_ns)
        merged.finished_ns = now_ns;
    entry->pod = merged;
    entry->deleted = false;
    entry->list = table->list;
    return entry;
}

void pod_table_put(struct pod_table *table, const struct pod_identity *pod, uint64_t now_ns)
{
    store(table, pod, now_ns);
}

static void mark_deleted(struct entry *entry, uint64_t now_ns)
{
    entry->deleted = entry->pod.ended = true;
    entry->deleted_ns = now_ns;
    if (!entry->pod.finished_ns)
        entry->pod.finished_ns = now_ns;
    if (!entry->pod.end_reason[0])
        TEXT_COPY(entry->pod.end_reason, "Deleted");
}

void pod_table_delete(struct pod_table *table, const struct pod_identity *pod, uint64_t now_ns)
{
    struct entry *entry = find_entry(table, pod->cgroup_uid);

    if (entry && (entry->deleted || strcmp(entry->pod.uid, pod->uid) != 0))
        return;
    entry = store(table, pod, now_ns);
    if (entry)
        mark_deleted(entry, now_ns);
}

void pod_table_begin_list(struct pod_table *table)
{
    table->list++;
}

void pod_table_end_list(struct pod_table *table, uint64_t now_ns)
{
    for (struct entry *entry = table->entries; entry; entry = entry->hh.next)
        if (!entry->deleted && entry->list != table->list)
            mark_deleted(entry, now_ns);
}

void pod_table_expire(struct pod_table *table, uint64_t now_ns)
{
    struct entry *entry, *next;

    HASH_ITER (hh, table->entries, entry, next) {
        /* The wall clock can step back. */
        if (entry->deleted_ns > now_ns)
            entry->deleted_ns = now_ns;
        if (entry->deleted && now_ns - entry->deleted_ns >= KEEP_DELETED_NS)
            remove_entry(table, entry);
    }
}

void pod_table_stats(const struct pod_table *table, struct pod_table_stats *ret_stats)
{
    *ret_stats =
        (struct pod_table_stats){HASH_COUNT(table->entries), table->evicted, table->dropped};
}
