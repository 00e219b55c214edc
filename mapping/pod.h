/* Reads a Pod object of the Kubernetes API. */
#pragma once

#include <jansson.h>

#include "mapping/identity.h"

/* -EINVAL without a usable uid. Any other field that is absent or malformed stays unknown. */
int pod_from_json(const json_t *object, struct pod_identity *ret);
