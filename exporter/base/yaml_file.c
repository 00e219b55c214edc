#include "exporter/base/yaml_file.h"

#include <stdarg.h>
#include <string.h>

#include "exporter/base/file.h"

struct yaml_file {
    const char *path;
    yaml_document_t document;
};

struct source {
    const char *path, *text;
    size_t size;
};

struct shape {
    int depth, nodes, documents;
};

#define AUTO_PARSER __attribute__((cleanup(yaml_parser_delete))) yaml_parser_t

static bool start_parser(yaml_parser_t *parser, const struct source *source)
{
    if (!yaml_parser_initialize(parser))
        return false;
    yaml_parser_set_input_string(parser, (const yaml_char_t *)source->text, source->size);
    return true;
}

/* The decoder reports a byte offset, where the later stages report a line. */
static size_t problem_line(const yaml_parser_t *parser, const struct source *source)
{
    size_t line = 1;

    if (parser->error != YAML_READER_ERROR)
        return parser->problem_mark.line + 1;
    for (size_t i = 0; i < parser->problem_offset && i < source->size; i++)
        line += source->text[i] == '\n';
    return line;
}

static int syntax_error(const yaml_parser_t *parser, const struct source *source,
                        struct error *error)
{
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return error_no_memory(error);
    return error_set(error, -EBADMSG, "%s:%zu: not valid YAML: %s", source->path,
                     problem_line(parser, source), parser->problem);
}

static int check_event(const yaml_event_t *event, struct shape *shape, struct error *error)
{
    yaml_event_type_t type = event->type;
    bool opens = type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
    size_t length = type == YAML_SCALAR_EVENT ? event->data.scalar.length : 0;

    shape->depth += opens - (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT);
    shape->nodes += opens || type == YAML_SCALAR_EVENT;
    shape->documents += type == YAML_DOCUMENT_START_EVENT;
    if (type == YAML_ALIAS_EVENT)
        return error_set(error, -EBADMSG, "aliases are not supported; write the value out");
    if (shape->documents > 1 && (opens || length))
        return error_set(error, -EBADMSG, "a second YAML document; join it to the first");
    if (shape->depth > YAML_MAX_DEPTH)
        return error_set(error, -EBADMSG, "nested more than %d deep", YAML_MAX_DEPTH);
    if (shape->nodes > YAML_MAX_NODES)
        return error_set(error, -EBADMSG, "more than %d keys and values", YAML_MAX_NODES);
    if (length && memchr(event->data.scalar.value, '\0', length))
        return error_set(error, -EBADMSG, "text holds a NUL character");
    return 0;
}

/* A pass over the events, so that no tree is built past a limit. */
static int check_shape(const struct source *source, struct error *error)
{
    AUTO_PARSER parser = {0};
    struct shape shape = {0};
    struct error problem;

    if (!start_parser(&parser, source))
        return error_no_memory(error);
    for (bool more = true; more;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event))
            return syntax_error(&parser, source, error);
        int result = check_event(&event, &shape, &problem);
        size_t line = event.start_mark.line + 1;
        more = event.type != YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (result < 0)
            return error_set(error, result, "%s:%zu: %s", source->path, line, problem.text);
    }
    return 0;
}

static int check_keys(struct yaml_file *file, const yaml_node_t *mapping, struct error *error)
{
    struct yaml_entry entry, earlier;

    for (size_t i = 0; yaml_file_entry(file, mapping, i, &entry); i++) {
        if (!entry.key)
            return yaml_file_error(file, entry.key_node, error, "a key must be a word");
        if (i == YAML_MAX_KEYS)
            return yaml_file_error(file, entry.key_node, error, "more than %d keys in one mapping",
                                   YAML_MAX_KEYS);
        for (size_t j = 0; j < i && yaml_file_entry(file, mapping, j, &earlier); j++)
            if (earlier.key && strcmp(earlier.key, entry.key) == 0)
                return yaml_file_error(file, entry.key_node, error,
                                       "'%.64s' is already set on line %zu", entry.key,
                                       earlier.key_node->start_mark.line + 1);
    }
    return 0;
}

static int build_tree(const struct source *source, struct yaml_file *file, struct error *error)
{
    AUTO_PARSER parser = {0};
    const yaml_node_t *node;
    int result = 0;

    if (!start_parser(&parser, source))
        return error_no_memory(error);
    if (!yaml_parser_load(&parser, &file->document))
        return syntax_error(&parser, source, error);
    for (int id = 1; result == 0 && (node = yaml_document_get_node(&file->document, id)); id++)
        result = check_keys(file, node, error);
    return result;
}

int yaml_file_load(const char *path, struct yaml_file **ret_file, struct error *error)
{
    AUTO(yaml_file_free) struct yaml_file *file = calloc(1, sizeof(*file));
    AUTO(free) char *text = NULL;
    struct source source = {.path = path};
    int result = file ? file_read(path, YAML_MAX_SIZE, &text, &source.size) : -ENOMEM;

    if (result == -EFBIG)
        return error_set(error, -EBADMSG, "%s is larger than %d MiB", path, YAML_MAX_SIZE >> 20);
    if (result < 0)
        return error_set(error, result, "cannot read %s: %s", path, strerror(-result));
    file->path = path;
    source.text = text;
    result = check_shape(&source, error);
    if (result == 0)
        result = build_tree(&source, file, error);
    if (result == 0)
        *ret_file = TAKE(file);
    return result;
}

void yaml_file_free(struct yaml_file *file)
{
    if (file)
        yaml_document_delete(&file->document);
    free(file);
}

const yaml_node_t *yaml_file_root(struct yaml_file *file)
{
    const yaml_node_t *root = yaml_document_get_root_node(&file->document);

    return yaml_node_is_unset(root) ? NULL : root;
}

const yaml_node_t *yaml_file_item(struct yaml_file *file, const yaml_node_t *list, size_t index)
{
    if (!list || list->type != YAML_SEQUENCE_NODE)
        return NULL;
    const yaml_node_item_t *items = list->data.sequence.items.start;
    size_t count = list->data.sequence.items.top - items;
    return index < count ? yaml_document_get_node(&file->document, items[index]) : NULL;
}

bool yaml_file_entry(struct yaml_file *file, const yaml_node_t *mapping, size_t index,
                     struct yaml_entry *ret_entry)
{
    if (!mapping || mapping->type != YAML_MAPPING_NODE)
        return false;
    const yaml_node_pair_t *pairs = mapping->data.mapping.pairs.start;
    if (index >= (size_t)(mapping->data.mapping.pairs.top - pairs))
        return false;
    ret_entry->key_node = yaml_document_get_node(&file->document, pairs[index].key);
    ret_entry->key = yaml_node_text(ret_entry->key_node);
    ret_entry->value = yaml_document_get_node(&file->document, pairs[index].value);
    return true;
}

const yaml_node_t *yaml_file_get(struct yaml_file *file, const yaml_node_t *mapping,
                                 const char *key)
{
    struct yaml_entry entry;

    for (size_t i = 0; yaml_file_entry(file, mapping, i, &entry); i++)
        if (entry.key && strcmp(entry.key, key) == 0)
            return entry.value;
    return NULL;
}

bool yaml_node_is_unset(const yaml_node_t *node)
{
    if (!node || node->type != YAML_SCALAR_NODE)
        return !node;
    const char *text = (const char *)node->data.scalar.value;
    bool plain = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return !text[0] || (plain && (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0));
}

const char *yaml_node_text(const yaml_node_t *node)
{
    if (yaml_node_is_unset(node) || node->type != YAML_SCALAR_NODE)
        return NULL;
    return (const char *)node->data.scalar.value;
}

bool yaml_parse_bool(const char *text, bool *ret_value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *ret_value = i % 2;
            return true;
        }
    }
    return false;
}

char *yaml_file_resolve(const struct yaml_file *file, const char *path)
{
    const char *slash = strrchr(file->path, '/');
    int prefix = slash && path[0] != '/' ? slash + 1 - file->path : 0;
    char *resolved;

    return asprintf(&resolved, "%.*s%s", prefix, file->path, path) < 0 ? NULL : resolved;
}

int yaml_file_error(const struct yaml_file *file, const yaml_node_t *node, struct error *error,
                    const char *format, ...)
{
    struct error message;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message.text, sizeof(message.text), format, arguments);
    va_end(arguments);
    return error_set(error, -EBADMSG, "%s:%zu: %s", file->path,
                     node ? node->start_mark.line + 1 : 1, message.text);
}
