/* The `balance` section. Whatever can be known to be wrong without a host is refused here. */
#include <string.h>

#include "exporter/balance/classes.h"
#include "exporter/base/nearest.h"
#include "exporter/config/sections.h"
#include "exporter/config/table.h"
#include "mapping/label_keys.h"
#include "mapping/run_id.h"

enum { MAX_NAMES = 64 };

struct reader {
    struct yaml_file *file;
    struct arena *arena;
    struct balance_policy *policy;
    struct error *error;
};

#define fail_at(reader, node, ...)                                                                 \
    yaml_file_error((reader)->file, node, (reader)->error, __VA_ARGS__)
#define POD_SELECTORS "labels", "namespaces", "run_kinds", "min_priority", "max_priority"
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A key with no value is refused: a condition that fell away would select more pods. */
static int check_keys(const struct reader *reader, const yaml_node_t *node, const char *what,
                      const char *const *keys)
{
    struct yaml_entry entry;

    if (node->type != YAML_MAPPING_NODE)
        return fail_at(reader, node, "%s must hold lines such as '%s: ...'", what, keys[0]);
    for (size_t i = 0; yaml_file_entry(reader->file, node, i, &entry); i++) {
        struct nearest nearest = {.typed = entry.key};
        const char *const *key = keys;

        for (; *key && strcmp(*key, entry.key) != 0; key++)
            nearest_offer(&nearest, *key);
        if (!*key && nearest.best)
            return fail_at(reader, entry.key_node, "%s has no key '%s'; did you mean %s?", what,
                           entry.key, nearest.best);
        if (!*key)
            return fail_at(reader, entry.key_node, "%s has no key '%s'; see docs/balance.md", what,
                           entry.key);
        if (yaml_node_is_unset(entry.value))
            return fail_at(reader, entry.key_node, "%s needs a value", entry.key);
    }
    return 0;
}

/* With the form and the range of the flag `like`. */
static int read_number(const struct reader *reader, const yaml_node_t *parent, const char *key,
                       const char *like, uint64_t *value)
{
    const yaml_node_t *node = yaml_file_get(reader->file, parent, key);
    struct error problem;

    if (node && setting_parse_number(setting_of_flag(COMMAND_BALANCE, like),
                                     yaml_node_text(node) ?: "", value, &problem) < 0)
        return fail_at(reader, node, "%s %s", key, problem.text);
    return 0;
}

static int read_switch(const struct reader *reader, const yaml_node_t *parent, const char *key,
                       bool *value)
{
    const yaml_node_t *node = yaml_file_get(reader->file, parent, key);

    if (node && !yaml_parse_bool(yaml_node_text(node) ?: "", value))
        return fail_at(reader, node, "%s must be true or false", key);
    return 0;
}

static int read_priority(const struct reader *reader, const yaml_node_t *parent, const char *key,
                         int32_t *value)
{
    const yaml_node_t *node = yaml_file_get(reader->file, parent, key);
    const char *text = yaml_node_text(node) ?: "";
    char *end;
    long long number = strtoll(text, &end, 10);

    if (!node)
        return 0;
    if (end == text || *end || number < INT32_MIN || number > INT32_MAX)
        return fail_at(reader, node, "%s must be a whole number, as in a PriorityClass", key);
    *value = (int32_t)number;
    return 0;
}

static int read_names(const struct reader *reader, const yaml_node_t *parent, const char *key,
                      const char *const **ret_names)
{
    const yaml_node_t *list = yaml_file_get(reader->file, parent, key), *item;

    if (!list)
        return 0;
    if (!yaml_file_item(reader->file, list, 0) || yaml_file_item(reader->file, list, MAX_NAMES))
        return fail_at(reader, list, "%s must be a list of 1 to %d names, such as [a, b]", key,
                       MAX_NAMES);
    const char **names = arena_alloc(reader->arena, (MAX_NAMES + 1) * sizeof(*names));
    for (size_t i = 0; names && (item = yaml_file_item(reader->file, list, i)); i++) {
        if (!label_value_is_valid(yaml_node_text(item) ?: ""))
            return fail_at(reader, item, "%s must hold plain names, with no wildcard", key);
        names[i] = arena_text(reader->arena, yaml_node_text(item));
    }
    *ret_names = names;
    return 0;
}

static int read_labels(const struct reader *reader, const yaml_node_t *parent,
                       struct balance_class *class)
{
    const yaml_node_t *labels = yaml_file_get(reader->file, parent, "labels");
    const char **keys = reader->policy->label_keys;
    struct yaml_entry entry;

    if (labels && !yaml_file_entry(reader->file, labels, 0, &entry))
        return fail_at(reader, labels, "labels must hold lines such as 'tier: batch'");
    for (size_t i = 0; yaml_file_entry(reader->file, labels, i, &entry); i++) {
        const char *value = yaml_node_text(entry.value) ?: "";
        size_t at = 0;

        if (!label_key_is_valid(entry.key) || !label_value_is_valid(value))
            return fail_at(reader, entry.key_node, "'%s' and its value are not a valid label",
                           entry.key);
        while (keys[at] && strcmp(keys[at], entry.key) != 0)
            at++;
        if (at == POD_MAX_KEPT_LABELS)
            return fail_at(reader, entry.key_node, "a policy may use %d different labels",
                           POD_MAX_KEPT_LABELS);
        keys[at] = arena_text(reader->arena, entry.key);
        class->labels[at] = arena_text(reader->arena, value);
    }
    return 0;
}

static bool has_any(const struct reader *reader, const yaml_node_t *node, const char *const *keys)
{
    while (*keys && !yaml_file_get(reader->file, node, *keys))
        keys++;
    return *keys;
}

static int read_cgroup(const struct reader *reader, const yaml_node_t *node,
                       struct balance_class *class)
{
    const char *path = yaml_node_text(yaml_file_get(reader->file, node, "cgroup")) ?: "";
    const yaml_node_t *run_id = yaml_file_get(reader->file, node, "run_id");
    struct run_identity run;
    struct error problem;

    if (has_any(reader, node, KEYS(POD_SELECTORS, "distributed", "gpu")))
        return fail_at(reader, node, "a class names a cgroup or selects pods, not both");
    char *copy = (char *)(class->cgroup = arena_text(reader->arena, path));
    if (path[0] != '/' || strcmp(copy, path) != 0)
        return fail_at(reader, node, "cgroup must be an absolute path on one line");
    for (size_t length = strlen(copy); length > 1 && copy[length - 1] == '/';)
        copy[--length] = '\0';
    for (const struct balance_class *other = reader->policy->classes; other < class; other++)
        if (other->cgroup &&
            (cgroup_is_within(copy, other->cgroup) || cgroup_is_within(other->cgroup, copy)))
            return fail_at(reader, node, "the cgroups of %s and %s overlap", other->name,
                           class->name);
    if (run_id && run_id_parse(yaml_node_text(run_id) ?: "", &run, &problem) < 0)
        return fail_at(reader, run_id, "run_id: %s", problem.text);
    class->run_id = run_id ? arena_text(reader->arena, run.id) : NULL;
    return 0;
}

static int check_protected_namespaces(const struct reader *reader, const yaml_node_t *node,
                                      const struct balance_class *class)
{
    if (!reader->policy->protected_namespaces)
        return fail_at(reader, node,
                       "%s protects pods, so list where they may be in protected_namespaces",
                       class->name);
    for (const char *const *name = class->namespaces; name && *name; name++)
        if (!policy_protects_namespace(reader->policy, *name))
            return fail_at(reader, node, "the namespace %s is not in protected_namespaces", *name);
    return 0;
}

static int read_selectors(const struct reader *reader, const yaml_node_t *node,
                          struct balance_class *class)
{
    if (!has_any(reader, node, KEYS(POD_SELECTORS)))
        return fail_at(reader, node,
                       "%s selects nothing; give it labels, namespaces, run_kinds, min_priority, "
                       "max_priority or a cgroup",
                       class->name);
    if (yaml_file_get(reader->file, node, "run_id"))
        return fail_at(reader, node, "run_id goes with cgroup; a pod's run is known");
    int result = read_labels(reader, node, class)
                     ?: read_names(reader, node, "namespaces", &class->namespaces)
                     ?: read_names(reader, node, "run_kinds", &class->run_kinds)
                     ?: read_priority(reader, node, "min_priority", &class->min_priority)
                     ?: read_priority(reader, node, "max_priority", &class->max_priority)
                     ?: read_switch(reader, node, "distributed", &class->distributed)
                     ?: read_switch(reader, node, "gpu", &class->gpu);
    if (result == 0 && class->min_priority > class->max_priority)
        return fail_at(reader, node, "min_priority is above max_priority");
    if (result == 0 && class->role == ROLE_PROTECTED)
        return check_protected_namespaces(reader, node, class);
    return result;
}

static int read_class(const struct reader *reader, const yaml_node_t *node, enum balance_role role)
{
    static const char *const keys[][16] = {
        [ROLE_PROTECTED] = {"name", POD_SELECTORS, "cgroup", "run_id", "target"},
        [ROLE_YIELDING] = {"name", POD_SELECTORS, "cgroup", "run_id", "floor", "io_floor",
                           "memory_floor", "network_floor", "distributed", "gpu"},
    };
    struct balance_policy *policy = reader->policy;
    const char *name = yaml_node_text(yaml_file_get(reader->file, node, "name")) ?: "";
    int result = check_keys(
        reader, node, role == ROLE_PROTECTED ? "a class under protect" : "a class under yield",
        keys[role]);

    if (result < 0)
        return result;
    if (!label_value_is_valid(name))
        return fail_at(reader, node, "a class needs a name, of letters, digits and dashes");
    if (policy->class_count == BALANCE_MAX_CLASSES)
        return fail_at(reader, node, "a policy may have %d classes", BALANCE_MAX_CLASSES);
    for (size_t i = 0; i < policy->class_count; i++)
        if (strcmp(policy->classes[i].name, name) == 0)
            return fail_at(reader, node, "two classes are named %s", name);
    struct balance_class *class = &policy->classes[policy->class_count++];
    *class = class_with_defaults(arena_text(reader->arena, name), role);
    return read_number(reader, node, "target", "target", &class->target_ns)
               ?: read_number(reader, node, "floor", "floor", &class->floor_millicores)
               ?: read_number(reader, node, "io_floor", "io-floor", &class->floor_bytes[RESOURCE_IO])
               ?: read_number(reader, node, "memory_floor", "memory-floor", &class->floor_bytes[RESOURCE_MEMORY])
               ?: read_number(reader, node, "network_floor", "network-floor", &class->floor_bytes[RESOURCE_NETWORK])
               ?: (yaml_file_get(reader->file, node, "cgroup") ? read_cgroup
                                                               : read_selectors)(reader, node, class);
}

static int read_classes(const struct reader *reader, const yaml_node_t *section, const char *key,
                        enum balance_role role)
{
    const yaml_node_t *list = yaml_file_get(reader->file, section, key), *item;
    int result = 0;

    if (!yaml_file_item(reader->file, list, 0))
        return fail_at(reader, list ?: section, "balance.%s must list at least one class", key);
    for (size_t i = 0; result == 0 && (item = yaml_file_item(reader->file, list, i)); i++)
        result = read_class(reader, item, role);
    return result;
}

static int read_resources(const struct reader *reader, const yaml_node_t *section)
{
    const char *const *names = NULL;
    int result = read_names(reader, section, "resources", &names);
    struct error problem;

    if (names)
        reader->policy->resources = 0;
    for (; names && *names; names++)
        if (setting_add_resource(*names, &reader->policy->resources, &problem) < 0)
            return fail_at(reader, yaml_file_get(reader->file, section, "resources"),
                           "each of resources %s", problem.text);
    return result;
}

int config_read_balance(struct yaml_file *file, const yaml_node_t *section,
                        struct settings *settings, struct error *error)
{
    if (yaml_node_is_unset(section))
        return 0;
    struct balance_policy *policy = arena_alloc(&settings->arena, sizeof(*policy));
    const struct reader reader = {file, &settings->arena, policy, error};
    if (!policy)
        return error_no_memory(error);
    *policy = BALANCE_EMPTY_POLICY;
    int result =
        check_keys(&reader, section, "balance",
                   KEYS("protect", "yield", "protected_namespaces", "hold", "cool_down", "resources"))
 ?: read_resources(&reader, section)
            ?: read_number(&reader, section, "hold", "hold", &policy->hold_ns)
            ?: read_number(&reader, section, "cool_down", "hold", &policy->cool_down_ns)
            ?: read_names(&reader, section, "protected_namespaces", &policy->protected_namespaces)
            ?: read_classes(&reader, section, "protect", ROLE_PROTECTED)
            ?: read_classes(&reader, section, "yield", ROLE_YIELDING);
    if (settings->arena.failed)
        return error_no_memory(error);
    settings->balance = result == 0 ? policy : NULL;
    return result;
}
