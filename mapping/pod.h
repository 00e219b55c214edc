/* Reads a Pod object of the Kubernetes API. */
#pragma once

#include <jansson.h>

#include "mapping/identity.h"
#include "mapping/pod_rules.h"

/*
 * -EINVAL without a usable uid. Any other field that is absent or malformed stays unknown. `rules`
 * may be NULL.
 */
int pod_from_json(const json_t *object, const struct pod_rules *rules, struct pod_identity *ret);
