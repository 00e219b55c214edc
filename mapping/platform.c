#include "mapping/platform.h"

#include <string.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"
#include "mapping/pod_fields.h"
#include "mapping/run_id.h"

enum { MAX_CHOICES = 6, MAX_TF_CONFIG = 64 << 10 };

struct tag {
    const char *key, *value;
};

/* Each key is a label or an annotation. Lists end at their first empty item. */
struct run_rule {
    const char *platform;
    struct tag marker;
    struct tag not_runs[MAX_CHOICES];
    const char *id_keys[MAX_CHOICES];
    bool id_is_uuid;
    const char *name_key, *project_key, *owner_key, *kind_key;
    const char *no_name;             /* what the platform writes for a run without a name */
    struct tag classes[MAX_CHOICES]; /* from a kind to its class, where that is not training */
};

/* The first row that matches gives the run. */
static const struct run_rule run_rules[] = {
    {
        .platform = "polyaxon",
        .marker = {"app.kubernetes.io/managed-by", "polyaxon"},
        /* A notifier has the uuid of the run that it reports on; a cleaner may have the agent's. */
        .not_runs = {{"operation.polyaxon.com/kind", "notifier"},
                     {"operation.polyaxon.com/kind", "cleaner"},
                     {"app.kubernetes.io/component", "polyaxon-notifiers"},
                     {"app.kubernetes.io/component", "polyaxon-cleaners"},
                     {"app.kubernetes.io/part-of", "polyaxon-core"}},
        .id_keys = {"operation.polyaxon.com/uuid", "app.kubernetes.io/instance"},
        .id_is_uuid = true,
        .name_key = "operation.polyaxon.com/name",
        .no_name = "null",
        .project_key = "operation.polyaxon.com/project",
        .owner_key = "operation.polyaxon.com/owner",
        .kind_key = "operation.polyaxon.com/kind",
        .classes = {{"service", "service"}, {"tuner", "tuning"}},
    },
};

struct replica_rule {
    const char *role_key, *index_key;
    /* Where a role has several groups that each count from 0, the group joins the role's name. */
    const char *group_key, *group_count_key;
};

#define COMPLETION_INDEX "batch.kubernetes.io/job-completion-index"

/* The first row whose role is on the pod, or that needs none, gives the role and the index. */
static const struct replica_rule replica_rules[] = {
    {.role_key = "training.kubeflow.org/replica-type",
     .index_key = "training.kubeflow.org/replica-index"},
    {.role_key = "training.kubeflow.org/job-role",
     .index_key = "training.kubeflow.org/replica-index"},
    {.role_key = "jobset.sigs.k8s.io/replicatedjob-name",
     .index_key = COMPLETION_INDEX,
     .group_key = "jobset.sigs.k8s.io/job-index",
     .group_count_key = "jobset.sigs.k8s.io/replicatedjob-replicas"},
    {.role_key = "ray.io/node-type"},
    {.role_key = "dask.org/component"},
    {.role_key = "volcano.sh/task-spec", .index_key = "volcano.sh/task-index"},
    {.index_key = COMPLETION_INDEX},
};

static const char *const main_containers[] = {"polyaxon-main", "pytorch", "tensorflow"};
static const char *const sidecar_prefixes[] = {"polyaxon-sidecar", "sidecar-", "istio-proxy",
                                               "linkerd-proxy", "gke-gcsfuse-sidecar"};

static bool has_tag(const json_t *object, struct tag tag)
{
    return strcmp(pod_tag(object, tag.key), tag.value) == 0;
}

static bool read_id(const struct run_rule *rule, const json_t *object, struct run_identity *run)
{
    if (rule->marker.key && !has_tag(object, rule->marker))
        return false;
    for (size_t i = 0; i < MAX_CHOICES && rule->not_runs[i].key; i++)
        if (has_tag(object, rule->not_runs[i]))
            return false;
    for (size_t i = 0; i < MAX_CHOICES && !run->id[0]; i++) {
        const char *id = pod_tag(object, rule->id_keys[i]);
        if (!run_id_from_uuid(id, run->id) && !rule->id_is_uuid)
            TEXT_COPY(run->id, id);
    }
    return run->id[0];
}

static const char *name_of(const struct run_rule *rule, const json_t *object)
{
    const char *name = pod_tag(object, rule->name_key);

    return rule->no_name && strcmp(name, rule->no_name) == 0 ? "" : name;
}

static const char *class_of(const struct run_rule *rule, const char *kind)
{
    for (size_t i = 0; i < MAX_CHOICES && rule->classes[i].key; i++)
        if (strcmp(rule->classes[i].key, kind) == 0)
            return rule->classes[i].value;
    return "training";
}

static void read_replica(const json_t *object, struct run_identity *run)
{
    const struct replica_rule *rule = replica_rules;

    while (rule->role_key && !pod_tag(object, rule->role_key)[0])
        rule++;
    int group = field_number(pod_tag(object, rule->group_key));
    char suffix[sizeof("-2147483647")] = "";

    if (group >= 0 && field_number(pod_tag(object, rule->group_count_key)) != 1)
        snprintf(suffix, sizeof(suffix), "-%d", group);
    text_clean(run->role, sizeof(run->role) - strlen(suffix), pod_tag(object, rule->role_key),
               SIZE_MAX);
    memcpy(strchr(run->role, '\0'), suffix, strlen(suffix) + 1);
    run->index = field_number(pod_tag(object, rule->index_key));
}

static int count_tensorflow_tasks(const char *text)
{
    json_t *config = strlen(text) <= MAX_TF_CONFIG ? json_loads(text, 0, NULL) : NULL;
    json_t *cluster = json_object_get(config, "cluster"), *tasks;
    const char *role;
    int count = 0;

    json_object_foreach (cluster, role, tasks)
        count += json_array_size(tasks);
    json_decref(config);
    return count;
}

static int count_replicas(const json_t *object)
{
    const char *nodes = pod_variable(object, "PET_NNODES");
    const char *per_node = pod_variable(object, "PET_NPROC_PER_NODE");
    int world = field_number(pod_variable(object, "WORLD_SIZE"));

    /* A range is an elastic job, which has no fixed count. */
    if (nodes[0])
        return field_number(nodes) > 0 ? field_number(nodes) : 0;
    if (world <= 0)
        return count_tensorflow_tasks(pod_variable(object, "TF_CONFIG"));
    /* WORLD_SIZE counts processes. */
    int processes = field_number(per_node) > 0 ? field_number(per_node) : 1;
    return world % processes ? 0 : world / processes;
}

void platform_identify(const json_t *object, struct pod_identity *pod)
{
    struct run_identity *run = &pod->run;

    *run = (struct run_identity){.index = -1};
    TEXT_COPY(pod->workload_class, "other");
    for (size_t i = 0; i < ARRAY_SIZE(run_rules) && !run->id[0]; i++) {
        const struct run_rule *rule = &run_rules[i];
        if (!read_id(rule, object, run))
            continue;
        TEXT_COPY(run->platform, rule->platform);
        TEXT_COPY(run->name, name_of(rule, object));
        TEXT_COPY(run->project, pod_tag(object, rule->project_key));
        TEXT_COPY(run->owner, pod_tag(object, rule->owner_key));
        TEXT_COPY(run->kind, pod_tag(object, rule->kind_key));
        TEXT_COPY(pod->workload_class, class_of(rule, run->kind));
        read_replica(object, run);
        run->replica_count = count_replicas(object);
    }
}

const char *platform_main_container(const json_t *object)
{
    const json_t *containers = FIELD(object, "spec", "containers");
    const char *chosen = pod_tag(object, "kubectl.kubernetes.io/default-container");

    for (size_t i = 0; i < ARRAY_SIZE(main_containers); i++)
        if (field_find(containers, "name", main_containers[i]))
            return main_containers[i];
    return chosen[0] && field_find(containers, "name", chosen) ? chosen : NULL;
}

bool platform_is_sidecar(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(sidecar_prefixes); i++)
        if (text_starts_with(name, sidecar_prefixes[i]))
            return true;
    return false;
}
