#pragma once

#include "bpf/shared.h"

enum cgroup_change { CGROUP_CREATED, CGROUP_REMOVED, CGROUP_POPULATED, CGROUP_EMPTIED };

struct cgroup_notice {
    __u64 id;
    __u64 parent;
    __u64 time_ns;
    __u64 change;
    char name[256]; /* only when created */
};
