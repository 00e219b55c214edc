/* The labels that give a pod's workload class, and a node's pool and accelerator. */
#pragma once

#include <stdbool.h>

/* [PREFIX/]NAME, as Kubernetes allows for a label or an annotation. */
bool label_key_is_valid(const char *key);
/* What Kubernetes allows as a label's value, but not "". */
bool label_value_is_valid(const char *value);
