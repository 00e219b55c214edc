/* The sections `platforms` and `labels`. */
#include <string.h>

#include "exporter/base/nearest.h"
#include "exporter/base/text.h"
#include "exporter/config/sections.h"
#include "mapping/label_keys.h"
#include "mapping/platform_rules.h"

enum { MAX_OWN_PLATFORMS = 32, MAX_ITEM_SIZE = 512, PATH_SIZE = 160 };

struct reader {
    struct yaml_file *file;
    struct arena *arena;
    struct error *error;
};

#define fail_at(reader, node, ...)                                                                 \
    yaml_file_error((reader)->file, node, (reader)->error, __VA_ARGS__)

/* A key that takes one item or a list of them. A table of these ends with an empty row. */
struct list_key {
    const char *key;
    size_t offset, max_items;
    /* NULL for a good item, else what it must be. */
    const char *(*check)(const char *item);
};

static const char *check_key(const char *item)
{
    return label_key_is_valid(item) ? NULL : "a label's key, such as example.com/name";
}

static const char *check_source(const char *item)
{
    if (strncasecmp(item, OWNER_PREFIX, strlen(OWNER_PREFIX) - 1) != 0)
        return label_key_is_valid(item) ? NULL : "the key of a label or an annotation";
    return strcmp(item, OWNER_UID) != 0 && strcmp(item, OWNER_NAME) != 0 &&
                   strcmp(item, OWNER_KIND) != 0
               ? OWNER_UID ", " OWNER_NAME " or " OWNER_KIND
               : NULL;
}

static const char *check_condition(const char *item)
{
    char source[MAX_ITEM_SIZE];
    const char *value = strchr(item, '=');

    text_clean(source, sizeof(source), item, strcspn(item, "="));
    if (strpbrk(source, " :!") || (value && (strchr("= ", value[1]) || strpbrk(value + 1, "=,"))))
        return "KEY or KEY=VALUE, one to an item, with no spaces around the =";
    return check_source(source);
}

static const char *check_class(const char *item)
{
    if (strcmp(item, "system") == 0 || strcmp(item, "unknown") == 0)
        return "a class that the agent does not keep for work outside pods";
    return label_value_is_valid(item) ? NULL : "a word of up to 63 letters, digits, -, _ and .";
}

#define RULE_LIST(member) #member, offsetof(struct platform_rule, member), RULE_MAX_CHOICES
#define LABEL_LIST(member) #member, offsetof(struct label_keys, member), LABEL_MAX_CHOICES

static const struct list_key rule_keys[] = {
    {RULE_LIST(match), check_condition},
    {RULE_LIST(ignore), check_condition},
    {RULE_LIST(apart), check_condition},
    {RULE_LIST(id), check_source},
    {RULE_LIST(name), check_source},
    {RULE_LIST(project), check_source},
    {RULE_LIST(owner), check_source},
    {RULE_LIST(kind), check_source},
    {RULE_LIST(role), check_source},
    {RULE_LIST(index), check_source},
    {RULE_LIST(replicas), check_source},
    {"class", offsetof(struct platform_rule, workload_class), 1, check_class},
    {0},
};

static const struct list_key label_keys[] = {
    {LABEL_LIST(workload_class), check_key},
    {LABEL_LIST(classes), check_class},
    {LABEL_LIST(node_pool), check_key},
    {LABEL_LIST(accelerator), check_key},
    {0},
};

static int read_item(const struct reader *reader, const char *path, const struct list_key *key,
                     const yaml_node_t *node, const char **ret_item)
{
    const char *text = yaml_node_text(node);

    if (!text)
        return fail_at(reader, node, "%s.%s must be %s", path, key->key,
                       key->check == check_condition ? "KEY=VALUE, or a list of such"
                                                     : "a word, or a list of words");
    if (strlen(text) >= MAX_ITEM_SIZE)
        return fail_at(reader, node, "%s.%s must be at most %d bytes long", path, key->key,
                       MAX_ITEM_SIZE - 1);
    const char *wanted = key->check(text);
    if (wanted)
        return fail_at(reader, node, "%s.%s must be %s, not '%.64s'", path, key->key, wanted, text);
    *ret_item = arena_text(reader->arena, text);
    return reader->arena->failed ? error_no_memory(reader->error) : 0;
}

/* A list replaces what was there, so [] leaves nothing. */
static int read_list(const struct reader *reader, const char *path, const struct list_key *key,
                     const yaml_node_t *node, const char **items)
{
    const yaml_node_t *item;
    int result = 0;

    if (yaml_node_is_unset(node))
        return 0;
    for (size_t i = 0; i < key->max_items; i++)
        items[i] = NULL;
    if (node->type != YAML_SEQUENCE_NODE)
        return read_item(reader, path, key, node, items);
    if ((item = yaml_file_item(reader->file, node, key->max_items)))
        return fail_at(reader, item, "%s.%s takes at most %zu", path, key->key, key->max_items);
    for (size_t i = 0; result == 0 && (item = yaml_file_item(reader->file, node, i)); i++)
        result = read_item(reader, path, key, item, &items[i]);
    return result;
}

static int read_lists(const struct reader *reader, const char *path, const struct list_key *keys,
                      const yaml_node_t *mapping, void *target)
{
    struct yaml_entry entry;
    int result = 0;

    for (size_t i = 0; result == 0 && yaml_file_entry(reader->file, mapping, i, &entry); i++) {
        struct nearest nearest = {.typed = entry.key};
        const struct list_key *key = keys;

        for (; key->key && strcmp(key->key, entry.key) != 0; key++)
            nearest_offer(&nearest, key->key);
        if (!key->key)
            return fail_at(reader, entry.key_node, "unknown key '%s.%.64s'; %s %s%s", path,
                           entry.key, nearest.best ? "did you mean" : "see",
                           nearest.best ?: "docs/platforms.md", nearest.best ? "?" : "");
        result = read_list(reader, path, key, entry.value,
                           (const char **)((char *)target + key->offset));
    }
    return result;
}

static int unknown_platform(const struct reader *reader, const struct yaml_entry *entry)
{
    struct nearest nearest = {.typed = entry->key};

    for (size_t i = 0; i < built_in_platforms.count; i++)
        nearest_offer(&nearest, built_in_platforms.rows[i].platform);
    if (nearest.best)
        return fail_at(reader, entry->key_node, "unknown platform '%.64s'; did you mean %s?",
                       entry->key, nearest.best);
    return fail_at(reader, entry->key_node,
                   "'%.64s' is not a built-in platform, so it needs an id, a role or an index",
                   entry->key);
}

static int read_rule(const struct reader *reader, const struct yaml_entry *entry,
                     struct platform_rule *rule)
{
    const char *text = yaml_node_text(entry->value);
    bool on = true, is_slurm = strcmp(entry->key, SLURM_PLATFORM) == 0;
    char path[PATH_SIZE];

    snprintf(path, sizeof(path), "platforms.%.64s", entry->key);
    if (entry->value->type == YAML_MAPPING_NODE && !is_slurm)
        return read_lists(reader, path, rule_keys, entry->value, rule);
    if (!yaml_node_is_unset(entry->value) && !(text && yaml_parse_bool(text, &on)))
        return fail_at(reader, entry->value, "%s must be true or false%s", path,
                       is_slurm ? "" : ", or hold lines such as 'id: example.com/run'");
    rule->off = !on;
    return 0;
}

static int read_own_rule(const struct reader *reader, const struct yaml_entry *entry,
                         struct platform_rule *rule)
{
    if (!label_value_is_valid(entry->key))
        return fail_at(reader, entry->key_node,
                       "a platform's name must be a word of up to 63 letters, digits, -, _ and .");
    rule->platform = arena_text(reader->arena, entry->key);
    int result = read_rule(reader, entry, rule);
    if (result == 0 && !rule->id[0] && !rule->role[0] && !rule->index[0])
        return unknown_platform(reader, entry);
    /* Nearly every pod has an owner. */
    for (size_t i = 0; result == 0 && !rule->match[0] && rule->id[i]; i++)
        if (text_starts_with(rule->id[i], OWNER_PREFIX))
            return fail_at(reader, entry->key_node,
                           "platforms.%s would make a run of every pod that has an owner; give it "
                           "a match",
                           entry->key);
    return result;
}

int config_read_platforms(struct yaml_file *file, const yaml_node_t *section,
                          struct settings *settings, struct error *error)
{
    const struct reader reader = {file, &settings->arena, error};
    const struct platform_rules *built_in = &built_in_platforms;
    struct yaml_entry entry;
    size_t own = 0, next = 1;
    int result = 0;

    if (!yaml_node_is_unset(section) && section->type != YAML_MAPPING_NODE)
        return fail_at(&reader, section, "platforms must hold lines such as 'batch: false'");
    for (size_t i = 0; yaml_file_entry(file, section, i, &entry); i++)
        if (!platform_rules_find(built_in, entry.key) && ++own > MAX_OWN_PLATFORMS)
            return fail_at(&reader, entry.key_node, "more than %d platforms of your own",
                           MAX_OWN_PLATFORMS);
    struct platform_rule *rows = arena_alloc(reader.arena, (built_in->count + own) * sizeof(*rows));
    struct platform_rules *rules = arena_alloc(reader.arena, sizeof(*rules));
    if (!rows || !rules)
        return error_no_memory(error);
    for (size_t i = 0; i < built_in->count; i++)
        rows[i ? own + i : 0] = built_in->rows[i];
    for (size_t i = 0; result == 0 && yaml_file_entry(file, section, i, &entry); i++) {
        const struct platform_rule *known = platform_rules_find(built_in, entry.key);
        size_t at = known ? known - built_in->rows : 0;

        result = known ? read_rule(&reader, &entry, &rows[at ? own + at : 0])
                       : read_own_rule(&reader, &entry, &rows[next++]);
    }
    *rules = (struct platform_rules){rows, built_in->count + own};
    settings->platforms = result == 0 ? rules : NULL;
    return result;
}

int config_read_labels(struct yaml_file *file, const yaml_node_t *section,
                       struct settings *settings, struct error *error)
{
    const struct reader reader = {file, &settings->arena, error};
    struct label_keys *keys = arena_alloc(reader.arena, sizeof(*keys));

    if (!keys)
        return error_no_memory(error);
    if (!yaml_node_is_unset(section) && section->type != YAML_MAPPING_NODE)
        return fail_at(&reader, section, "labels must hold lines such as 'node_pool: KEY'");
    *keys = default_label_keys;
    settings->labels = keys;
    return read_lists(&reader, "labels", label_keys, section, keys);
}
