/* The workloads of `balance`. The including file defines the table `workloads`, by cgroup id. */
#pragma once

#include "bpf/base.bpf.h"

/* The id of the nearest listed cgroup at or above this one, or 0. */
static __noinline __u64 workload_of(struct cgroup *cgroup)
{
    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        __u64 id = BPF_CORE_READ(cgroup, kn, id);
        if (bpf_map_lookup_elem(&workloads, &id))
            return id;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return 0;
}
