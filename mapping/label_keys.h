/* The labels that give a pod's workload class, and a node's pool and accelerator. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "mapping/identity.h"

enum { LABEL_MAX_CHOICES = 16 };

/* Each list ends with NULL. The first key that has a value counts. */
struct label_keys {
    const char *workload_class[LABEL_MAX_CHOICES + 1];
    /* The values of those that are believed, since a class is a label of metrics. */
    const char *classes[LABEL_MAX_CHOICES + 1];
    const char *node_pool[LABEL_MAX_CHOICES + 1];
    const char *accelerator[LABEL_MAX_CHOICES + 1];
};

extern const struct label_keys default_label_keys;

/* In both, `keys` may be NULL for the defaults. NULL if the Pod object names no listed class. */
const char *label_keys_class(const struct label_keys *keys, const json_t *pod);
void label_keys_read_node(const struct label_keys *keys, const json_t *node,
                          struct node_identity *ret);

/* [PREFIX/]NAME, as Kubernetes allows for a label or an annotation. */
bool label_key_is_valid(const char *key);
/* What Kubernetes allows as a label's value, but not "". */
bool label_value_is_valid(const char *value);
