/* The section `phases`: for each phase, the user's functions that begin it. */
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/config/sections.h"
#include "exporter/model/phase_rule.h"

static int add_rule(struct yaml_file *file, const yaml_node_t *item, enum phase phase,
                    struct phase_rules *rules, struct error *error)
{
    const char *text = yaml_node_text(item), *colon = text ? strrchr(text, ':') : NULL;
    const char *function = colon ? colon + 1 : text;
    struct phase_rule rule = {.file = "*", .phase = phase};

    if (!function || !function[0] || colon == text || strlen(function) >= sizeof(rule.function) ||
        (size_t)(function - text) > sizeof(rule.file) || strpbrk(text, " ,"))
        return yaml_file_error(file, item, error,
                               "each of phases.%s must be FUNCTION or FILE:FUNCTION, of up to %zu "
                               "and %zu bytes; write several as [a, b]",
                               phase_names[phase], sizeof(rule.file) - 1,
                               sizeof(rule.function) - 1);
    if (rules->count == MAX_PHASE_RULES)
        return yaml_file_error(file, item, error, "phases has more than %d functions",
                               MAX_PHASE_RULES);
    if (colon)
        text_clean(rule.file, sizeof(rule.file), text, colon - text);
    TEXT_COPY(rule.function, function);
    rules->items[rules->count++] = rule;
    return 0;
}

static int read_phase(struct yaml_file *file, const struct yaml_entry *entry,
                      struct phase_rules *rules, struct error *error)
{
    enum phase phase = index_of_name(phase_names, PHASES, entry->key);
    const yaml_node_t *item;
    int result = 0;

    if (phase == PHASES)
        return yaml_file_error(
            file, entry->key_node, error,
            "phases.%.64s is no phase; there are import, data, compile, forward, "
            "backward, optimizer, eval, checkpoint, logging and other",
            entry->key);
    if (entry->value->type != YAML_SEQUENCE_NODE)
        return yaml_node_is_unset(entry->value) ? 0
                                                : add_rule(file, entry->value, phase, rules, error);
    for (size_t i = 0; result == 0 && (item = yaml_file_item(file, entry->value, i)); i++)
        result = add_rule(file, item, phase, rules, error);
    return result;
}

int config_read_phases(struct yaml_file *file, const yaml_node_t *section,
                       struct settings *settings, struct error *error)
{
    struct phase_rules *rules = arena_alloc(&settings->arena, sizeof(*rules));
    struct yaml_entry entry;
    int result = 0;

    if (!rules)
        return error_no_memory(error);
    if (!yaml_node_is_unset(section) && section->type != YAML_MAPPING_NODE)
        return yaml_file_error(file, section, error,
                               "phases must hold lines such as 'eval: score_model'");
    for (size_t i = 0; result == 0 && yaml_file_entry(file, section, i, &entry); i++)
        result = read_phase(file, &entry, rules, error);
    settings->phase_rules = rules;
    return result;
}
