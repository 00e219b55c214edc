/* Applies the platforms' rules to a Pod object. */
#pragma once

#include <jansson.h>

#include "mapping/identity.h"
#include "mapping/pod_rules.h"

/* Fills in the run and the workload class of a pod whose namespace is set. */
void platform_identify(const json_t *object, const struct pod_rules *rules,
                       struct pod_identity *pod);

/* The name of the one container that does the pod's work, or NULL if nothing singles one out. */
const char *platform_main_container(const json_t *object);
/* True for the names that platforms and service meshes give to containers that they add. */
bool platform_is_sidecar(const char *name);
