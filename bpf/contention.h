/* What the probe behind `runprobe balance` shares with user space. */
#pragma once

#include <linux/types.h>

#define CONTENTION_MAX_WORKLOADS 1024

/* By the id of its cgroup. The cgroups under that one are part of it. */
struct contender {
    __u64 target_ns; /* 0 for one that yields */
    __u64 held_ns;   /* yielding: its time on a CPU during waits past their target */
    __u64 reported_ns;
};

struct contention_event {
    __u64 waiter, holder;
    __u64 wait_ns;
    __u64 held_ns; /* the holder's running total, so an event that is left out loses nothing */
};
