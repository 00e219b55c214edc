#include "mapping/platform.h"

#include <ctype.h>
#include <string.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"
#include "mapping/label_keys.h"
#include "mapping/platform_rules.h"
#include "mapping/pod_fields.h"
#include "mapping/run_id.h"

enum { MAX_TF_CONFIG = 64 << 10 };

static const char *const main_containers[] = {"polyaxon-main", "pytorch", "tensorflow"};
static const char *const sidecar_prefixes[] = {"polyaxon-sidecar",    "sidecar-",
                                               "istio-proxy",         "linkerd-proxy",
                                               "gke-gcsfuse-sidecar", "autoscaler"};

/* The one that controls the pod, else the first. */
static const json_t *owner_of(const json_t *object)
{
    const json_t *owners = FIELD(object, "metadata", "ownerReferences"), *owner;
    size_t i;

    json_array_foreach (owners, i, owner)
        if (json_is_true(FIELD(owner, "controller")))
            return owner;
    return json_array_get(owners, 0);
}

static const char *value_of(const json_t *object, const char *source)
{
    if (text_starts_with(source, OWNER_PREFIX))
        return FIELD_TEXT(owner_of(object), source + strlen(OWNER_PREFIX));
    return pod_tag(object, source);
}

static const char *first_of(const json_t *object, const rule_choices sources)
{
    const char *value = "";

    for (size_t i = 0; sources[i] && !value[0]; i++)
        value = value_of(object, sources[i]);
    return value;
}

static bool holds(const json_t *object, const char *condition)
{
    const char *equals = strchr(condition, '=');
    char source[NAME_SIZE + LABEL_SIZE];

    if (!equals)
        return value_of(object, condition)[0] || FIELD(object, "metadata", "labels", condition);
    text_clean(source, sizeof(source), condition, equals - condition);
    return strcmp(value_of(object, source), equals + 1) == 0;
}

static bool any_holds(const json_t *object, const rule_choices conditions)
{
    for (size_t i = 0; conditions[i]; i++)
        if (holds(object, conditions[i]))
            return true;
    return false;
}

static bool applies(const struct platform_rule *rule, const json_t *object)
{
    if (rule->off)
        return false;
    if (rule->match[0])
        return any_holds(object, rule->match);
    return !rule->id[0] || first_of(object, rule->id)[0];
}

static bool read_id(const struct platform_rule *rule, const json_t *object,
                    struct run_identity *run)
{
    for (size_t i = 0; rule->id[i] && !run->id[0]; i++) {
        const char *id = value_of(object, rule->id[i]);
        /* An id that was cut could be another run's. */
        if (!run_id_from_uuid(id, run->id) && !rule->id_is_uuid && strlen(id) < sizeof(run->id))
            TEXT_COPY(run->id, id);
    }
    return run->id[0];
}

/* The row that gave the id, or NULL. */
static const struct platform_rule *read_run(const struct platform_rules *rules,
                                            const json_t *object, struct run_identity *run)
{
    for (const struct platform_rule *rule = rules->rows; rule < rules->rows + rules->count;
         rule++) {
        if (!applies(rule, object))
            continue;
        if (any_holds(object, rule->ignore) ||
            (rule->helper_variable && pod_variable(object, rule->helper_variable)[0]))
            return NULL;
        if (!read_id(rule, object, run))
            continue;
        const char *name = first_of(object, rule->name);
        TEXT_COPY(run->platform, rule->platform);
        TEXT_COPY(run->name, rule->no_name && strcmp(name, rule->no_name) == 0 ? "" : name);
        TEXT_COPY(run->project, first_of(object, rule->project));
        TEXT_COPY(run->owner, first_of(object, rule->owner));
        TEXT_COPY(run->kind, first_of(object, rule->kind));
        for (char *at = run->kind; *at; at++)
            *at = isascii(*at) ? tolower(*at) : *at;
        return rule;
    }
    return NULL;
}

static const char *class_of(const struct platform_rule *rule, const char *kind)
{
    if (!rule)
        return "other";
    for (size_t i = 0; i < RULE_MAX_CLASSES && rule->classes[i].kind; i++)
        if (strcmp(rule->classes[i].kind, kind) == 0)
            return rule->classes[i].workload_class;
    return rule->workload_class ?: "training";
}

/* Argo's steps are OWNER.step or OWNER[0].step, and the owner's name could fill a role by itself.
 */
static const char *without_owner(const json_t *object, const char *role)
{
    const char *owner = value_of(object, OWNER_NAME);

    if (!owner[0] || !text_starts_with(role, owner))
        return role;
    const char *rest = role + strlen(owner);
    if (rest[0] == '[')
        rest = strchrnul(rest, '.');
    return rest[0] == '.' && rest[1] ? rest + 1 : role;
}

static bool read_replica(const struct platform_rule *rule, const json_t *object,
                         struct run_identity *run)
{
    const char *role = without_owner(object, first_of(object, rule->role));
    int group = field_number(pod_tag(object, rule->group));
    char suffix[sizeof("-2147483647")] = "";

    if (group >= 0 && field_number(pod_tag(object, rule->group_count)) != 1)
        snprintf(suffix, sizeof(suffix), "-%d", group);
    text_clean(run->role, sizeof(run->role) - strlen(suffix), role, SIZE_MAX);
    memcpy(strchr(run->role, '\0'), suffix, strlen(suffix) + 1);
    run->index = field_number(first_of(object, rule->index));
    return run->role[0] || run->index >= 0;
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

static bool is_listed(const char *const *names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

void platform_identify(const json_t *object, const struct pod_rules *rules,
                       struct pod_identity *pod)
{
    const struct platform_rules *platforms = rules->platforms ?: &built_in_platforms;
    struct run_identity run = {.index = -1};
    const struct platform_rule *rule = read_run(platforms, object, &run);

    pod->run = (struct run_identity){.index = -1};
    TEXT_COPY(pod->workload_class,
              label_keys_class(rules->labels, object) ?: class_of(rule, run.kind));
    if (!rule || (rules->namespaces && !is_listed(rules->namespaces, pod->namespace)))
        return;
    for (size_t i = 0; i < platforms->count; i++)
        if (applies(&platforms->rows[i], object) && read_replica(&platforms->rows[i], object, &run))
            break;
    for (size_t i = 0; i < platforms->count; i++)
        run.is_apart |=
            applies(&platforms->rows[i], object) && any_holds(object, platforms->rows[i].apart);
    int replicas = field_number(first_of(object, rule->replicas));
    run.replica_count = replicas > 0 ? replicas : count_replicas(object);
    pod->run = run;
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
