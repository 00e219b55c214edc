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

/* What lies above a container's pod, which many share. Starts as {0}. */
struct limits_cache {
    struct shared_limits {
        char relative[PATH_MAX];
        uint64_t read_ns;
        struct resource_limits limits;
    } entries[4];
    size_t next;
};

/* The same, but cgroups above the parent of `path` are read at most ten times a second. */
void cgroup_limits_read_cached(const struct cgroup_mounts *mounts, const char *path,
                               struct limits_cache *cache, struct resource_limits *limits);
