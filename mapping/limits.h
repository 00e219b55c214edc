/* The tightest limits on a cgroup and its ancestors. 0 is no limit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct resource_limits {
    bool known;
    double cpu_cores; /* the quota */
    uint64_t cpus;    /* in the cpuset; 0 when unknown */
    uint64_t memory_bytes, memory_high_bytes;
};
