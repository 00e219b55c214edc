/* Reads the CPU and memory limits in force on a cgroup, under the v2 and the v1 controllers. */
#pragma once

#include "mapping/cgroup_mounts.h"
#include "mapping/limits.h"

/*
 * `path` is a directory in the v2 tree. In each v1 hierarchy the same relative path applies, or
 * with `v1_of_self` the calling process's own. Leaves `limits` alone if the cgroup is gone.
 */
void cgroup_limits_read(const struct cgroup_mounts *mounts, const char *path, bool v1_of_self,
                        struct resource_limits *limits);
