#include "exporter/config/file.h"

#include <string.h>

#include "exporter/base/nearest.h"
#include "exporter/base/text.h"
#include "exporter/base/yaml_file.h"
#include "exporter/config/sections.h"
#include "exporter/config/table.h"

enum { KEY_SIZE = 128, MAX_LIST_ITEMS = 64 };

struct reader {
    struct yaml_file *file;
    struct settings *settings;
    struct error *error;
    bool seen[SETTINGS_MAX]; /* a key can be written both as a.b and as b under a */
};

static const struct {
    const char *key;
    config_section_reader *read;
} own_sections[] = {
    {"platforms", config_read_platforms},
    {"labels", config_read_labels},
    {"balance", config_read_balance},
    {"phases", config_read_phases},
};

#define fail_at(reader, node, ...)                                                                 \
    yaml_file_error((reader)->file, node, (reader)->error, __VA_ARGS__)

static int read_signals(struct reader *reader, const yaml_node_t *node)
{
    struct yaml_entry entry;
    struct error problem;

    if (node->type != YAML_MAPPING_NODE)
        return fail_at(reader, node, "signals must hold lines such as 'dns: false'");
    for (size_t i = 0; yaml_file_entry(reader->file, node, i, &entry); i++) {
        const char *text = yaml_node_text(entry.value);
        int signal = setting_find_signal(entry.key, &problem);

        if (signal < 0)
            return fail_at(reader, entry.key_node, "signals %s", problem.text);
        if (yaml_node_is_unset(entry.value))
            continue;
        if (!text || !yaml_parse_bool(text, &reader->settings->signal_enabled[signal]))
            return fail_at(reader, entry.value, "signals.%s must be true or false", entry.key);
    }
    return 0;
}

/* `text` is NULL when there was no memory for it. */
static int apply_text(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                      const char *text)
{
    struct error problem;
    int result = text ? setting_apply(setting, text, reader->settings, &problem) : -ENOMEM;

    if (result == -ENOMEM)
        return error_no_memory(reader->error);
    return result < 0 ? fail_at(reader, node, "%s %s", setting->key, problem.text) : 0;
}

/* To YAML, a header without quotes is a mapping. */
static int read_headers(struct reader *reader, const struct setting *setting,
                        const yaml_node_t *node)
{
    struct yaml_entry entry;
    int result = 0;

    if (node->type != YAML_MAPPING_NODE)
        return apply_text(reader, setting, node, yaml_node_text(node) ?: ":");
    for (size_t i = 0; result == 0 && yaml_file_entry(reader->file, node, i, &entry); i++) {
        AUTO(free) char *line = NULL;
        if (asprintf(&line, "%s: %s", entry.key, yaml_node_text(entry.value) ?: "") < 0)
            line = NULL;
        result = apply_text(reader, setting, entry.key_node, line);
    }
    return result;
}

/* Each name is tried alone first, so that an error has its line. */
static int read_name(struct reader *reader, const struct setting *setting, const yaml_node_t *node,
                     char **joined)
{
    const char *name = yaml_node_text(node);
    AUTO(free) char *before = TAKE(*joined);

    if (!name)
        return fail_at(reader, node, "%s must be a list of names", setting->key);
    if (asprintf(joined, "%s%s%s", before ?: "", before ? "," : "", name) < 0)
        *joined = NULL;
    return apply_text(reader, setting, node, name) ?: apply_text(reader, setting, node, *joined);
}

static int read_list(struct reader *reader, const struct setting *setting, const yaml_node_t *list)
{
    const yaml_node_t *item = yaml_file_item(reader->file, list, MAX_LIST_ITEMS);
    AUTO(free) char *joined = NULL;
    int result = 0;

    if (item)
        return fail_at(reader, item, "%s takes at most %d", setting->key, MAX_LIST_ITEMS);
    for (size_t i = 0; result == 0 && (item = yaml_file_item(reader->file, list, i)); i++)
        result = setting->type == SETTING_HEADERS ? read_headers(reader, setting, item)
                                                  : read_name(reader, setting, item, &joined);
    return result;
}

static int read_value(struct reader *reader, const struct setting *setting, const yaml_node_t *node)
{
    const char *text = yaml_node_text(node);
    AUTO(free) char *path = NULL;
    bool is_empty = yaml_node_is_unset(node) ||
                    (node->type == YAML_SEQUENCE_NODE && !yaml_file_item(reader->file, node, 0));

    if (is_empty && setting->guards)
        return fail_at(reader, node, "%s " SETTING_IS_EMPTY, setting->key);
    if (yaml_node_is_unset(node))
        return 0;
    if (setting->type == SETTING_SIGNALS)
        return read_signals(reader, node);
    if ((setting->type == SETTING_NAMES || setting->type == SETTING_SYSCALLS ||
         setting->type == SETTING_HEADERS) &&
        node->type == YAML_SEQUENCE_NODE)
        return read_list(reader, setting, node);
    if (setting->type == SETTING_HEADERS)
        return read_headers(reader, setting, node);
    if (!text)
        return fail_at(reader, node, "%s must be a single value", setting->key);
    if (setting->type == SETTING_PATH) {
        char expanded[PATH_MAX];
        struct error problem = {"must be a path on one line"};

        if (strchr(text, '\n') || setting_expand_path(text, expanded, &problem) < 0)
            return fail_at(reader, node, "%s %s", setting->key, problem.text);
        path = yaml_file_resolve(reader->file, expanded);
        text = path;
    }
    return apply_text(reader, setting, node, text);
}

/* The first setting within the section `name`, or NULL. */
static const struct setting *find_section(const char *name)
{
    for (const struct setting *setting = settings_table; setting->variable; setting++)
        if (setting->key && text_starts_with(setting->key, name) &&
            setting->key[strlen(name)] == '.')
            return setting;
    return NULL;
}

static int unknown_key(struct reader *reader, const char *key, const struct yaml_entry *entry)
{
    struct nearest whole = {.typed = key}, leaf = {.typed = entry->key};
    char sections[SETTINGS_MAX][KEY_SIZE];

    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        char *section = sections[setting - settings_table];
        if (!setting->key)
            continue;
        snprintf(section, KEY_SIZE, "%.*s", (int)strcspn(setting->key, "."), setting->key);
        nearest_offer(&whole, section);
        nearest_offer(&whole, setting->key);
        nearest_offer(&leaf, setting->key);
    }
    for (size_t i = 0; i < ARRAY_SIZE(own_sections); i++)
        nearest_offer(&whole, own_sections[i].key);
    const char *best = whole.best ? whole.best : leaf.best;
    if (best)
        return fail_at(reader, entry->key_node, "unknown key '%s'; did you mean %s?", key, best);
    return fail_at(reader, entry->key_node, "unknown key '%s'; see docs/configuration.md", key);
}

static int read_key(struct reader *reader, const char *section, const struct yaml_entry *entry)
{
    char key[KEY_SIZE];

    snprintf(key, sizeof(key), "%s%s%s", section, section[0] ? "." : "", entry->key);
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        if (!setting->key || strcmp(setting->key, key) != 0)
            continue;
        if (reader->seen[setting - settings_table])
            return fail_at(reader, entry->key_node, "'%s' is already set", key);
        reader->seen[setting - settings_table] = true;
        return read_value(reader, setting, entry->value);
    }
    return unknown_key(reader, key, entry);
}

static int read_top_entry(struct reader *reader, const struct yaml_entry *top)
{
    const struct setting *first = find_section(top->key);
    struct yaml_entry entry;
    int result = 0;

    for (size_t i = 0; i < ARRAY_SIZE(own_sections); i++)
        if (strcmp(top->key, own_sections[i].key) == 0)
            return own_sections[i].read(reader->file, top->value, reader->settings, reader->error);
    if (!first)
        return read_key(reader, "", top);
    if (!yaml_node_is_unset(top->value) && top->value->type != YAML_MAPPING_NODE)
        return fail_at(reader, top->value, "%s must hold lines such as '%s: %s'", top->key,
                       first->key + strlen(top->key) + 1, first->initial);
    for (size_t i = 0; result == 0 && yaml_file_entry(reader->file, top->value, i, &entry); i++)
        result = read_key(reader, top->key, &entry);
    return result;
}

int config_file_apply(const char *path, struct settings *settings, struct error *error)
{
    AUTO(yaml_file_free) struct yaml_file *file = NULL;
    int result = yaml_file_load(path, &file, error);
    struct reader reader = {.file = file, .settings = settings, .error = error};
    struct yaml_entry entry;

    if (result < 0)
        return result;
    const yaml_node_t *root = yaml_file_root(file);
    if (root && root->type != YAML_MAPPING_NODE)
        return fail_at(&reader, root, "expected lines such as 'window: 30s'");
    for (size_t i = 0; result == 0 && yaml_file_entry(file, root, i, &entry); i++)
        result = read_top_entry(&reader, &entry);
    return result;
}
