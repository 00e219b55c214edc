/* Finds the pod and the container in a cgroup's path, whatever the driver and the runtime. */
#pragma once

#include "mapping/identity.h"

struct cgroup_place {
    char pod_uid[POD_UID_SIZE];           /* with dashes; a static pod's hash has none */
    char container_id[CONTAINER_ID_SIZE]; /* "" for the pod's own cgroup and for conmon */
    /* Of the prefixes that are the pod's and the container's own directory; 0 if there is none. */
    size_t pod_length, container_length;
};

/*
 * False, with `ret` zeroed, outside every pod. Anything may come before the pod. The outermost pod
 * wins, since a container can name its own child cgroups as it likes.
 */
bool cgroup_path_parse(const char *path, struct cgroup_place *ret);
