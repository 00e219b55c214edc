/* One small YAML document, as libyaml's tree. Errors never quote a value, which may be a secret. */
#pragma once

#include <stdbool.h>
#include <yaml.h>

#include "exporter/base/error.h"

enum { YAML_MAX_SIZE = 1 << 20, YAML_MAX_DEPTH = 16, YAML_MAX_NODES = 20000, YAML_MAX_KEYS = 256 };

struct yaml_file;

struct yaml_entry {
    const char *key;
    const yaml_node_t *key_node, *value;
};

/*
 * Every key in the result is text and unique, and no text holds a NUL. Returns -EBADMSG for bad
 * syntax, an alias or a second document, and past a limit. `path` must outlive the result.
 */
int yaml_file_load(const char *path, struct yaml_file **ret_file, struct error *error);
void yaml_file_free(struct yaml_file *file);
DEFINE_AUTO(struct yaml_file *, yaml_file_free)

/* NULL for a file with no content. */
const yaml_node_t *yaml_file_root(struct yaml_file *file);

/* These take a node of any kind, or NULL, and give NULL or false where there is no such child. */
const yaml_node_t *yaml_file_item(struct yaml_file *file, const yaml_node_t *list, size_t index);
bool yaml_file_entry(struct yaml_file *file, const yaml_node_t *mapping, size_t index,
                     struct yaml_entry *ret_entry);
const yaml_node_t *yaml_file_get(struct yaml_file *file, const yaml_node_t *mapping,
                                 const char *key);

/* True for no node, and for null, ~ and an empty value. */
bool yaml_node_is_unset(const yaml_node_t *node);
/* NULL unless the node is a scalar that is set. */
const char *yaml_node_text(const yaml_node_t *node);
/* Reads true, yes, on and 1, or their opposites, in any case. False for other text. */
bool yaml_parse_bool(const char *text, bool *ret_value);

/* A new copy of `path`, which is taken from the file's directory if it is relative; or NULL. */
char *yaml_file_resolve(const struct yaml_file *file, const char *path);

/* Writes "PATH:LINE: message" and returns -EBADMSG. */
int yaml_file_error(const struct yaml_file *file, const yaml_node_t *node, struct error *error,
                    const char *format, ...) PRINTF_LIKE(4, 5);
