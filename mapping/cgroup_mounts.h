/* Where the cgroup hierarchies are mounted. */
#pragma once

#include <limits.h>

#include "exporter/base/error.h"

enum v1_controller { V1_CPU, V1_CPUSET, V1_MEMORY, V1_CONTROLLERS };

struct cgroup_mounts {
    char root[PATH_MAX];          /* the watched directory, with no symlink in it */
    size_t mount_length;          /* of the prefix of `root` that is the v2 mount */
    char v1[V1_CONTROLLERS][256]; /* on a hybrid host, beside the v2 mount; else "" */
};

/* `root` is a directory in the cgroup v2 tree, or NULL for the top of it. */
int cgroup_mounts_find(const char *root, struct cgroup_mounts *ret_mounts, struct error *error);

/* From its hierarchy's top: in v2 when `controller` is "". A `pid` of 0 is this process. */
int cgroup_of_process(pid_t pid, const char *controller, char path[PATH_MAX]);

extern const char *const v1_controller_names[V1_CONTROLLERS];
