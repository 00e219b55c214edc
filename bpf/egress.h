/* What the programs behind `balance --resource network` share with user space. */
#pragma once

#include <linux/types.h>

/* By the id of a workload's cgroup: running totals of the TCP packets that left its network. */
struct sender {
    __u64 yields;
    __u64 packets, bytes;
    __u64 queued_us; /* for each packet, its connection's round trip beyond the least one */
};

/* One that is held to a rate. */
struct pace {
    __u64 bytes_per_s;
    __u64 sent_until_ns; /* when what it has sent would have left at that rate */
};
