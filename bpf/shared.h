/* What every probe shares with user space. Compiled for both. */
#pragma once

#include <linux/types.h>

#define COMM_SIZE 16
#define PARTY_LABEL_SIZE 48
#define TALLY_VALUES 6

/* Bucket i ends at 2^(i - 18) seconds, inclusive: from 3.8 us to 64 s, then one for the rest. */
#define DURATION_BUCKETS 26
#define DURATION_FIRST_EXPONENT (-18)

static inline __attribute__((always_inline)) __u32 duration_bucket(__u64 ns)
{
    if (ns > 64000000000ULL)
        return DURATION_BUCKETS - 1;
    /* ceil(ns / 2^-18 s) - 1, whose bit length is the bucket. No branches, for the verifier. */
    __u64 rest = ns ? (ns * 512 - 1) / 1953125 : 0, bits = 0;
#define HALVE(width)                                                                               \
    do {                                                                                           \
        __u64 shift = (((1ULL << (width)) - 1 - rest) >> 63) * (width);                            \
        __asm__ volatile("" : "+r"(shift));                                                        \
        rest >>= shift;                                                                            \
        bits += shift;                                                                             \
    } while (0)
    HALVE(16);
    HALVE(8);
    HALVE(4);
    HALVE(2);
    HALVE(1);
#undef HALVE
    return bits + rest;
}

/* Set before a probe is loaded. */
struct probe_config {
    __u64 root_cgroup;
    __u64 slow_ns;
    __u64 event_interval_ns;
};

/* `kind` and `detail` are the probe's own: an outcome, a reason, a device. */
struct tally_key {
    __u64 cgroup;
    __u32 kind;
    __u32 detail;
};

/* Counters only grow, and user space subtracts its last reading, so no sample falls between. */
struct tally {
    __u64 values[TALLY_VALUES];
    __u32 buckets[DURATION_BUCKETS];
    __u32 events_skipped;
    __u32 events_sent; /* in the interval */
    __u64 interval_start_ns;
    __u64 interval_worst;
    char label[COMM_SIZE];
};

/* Who else was involved: a peer, a CPU's holder. The set is open, so reading empties the map. */
struct party_key {
    __u64 cgroup;
    __u64 other[2];
};

struct party_total {
    __u64 amount;
    char label[PARTY_LABEL_SIZE];
};

struct event_header {
    __u64 cgroup;
    __u64 end_ns; /* by bpf_ktime_get_ns() */
    __u64 duration_ns;
};

enum loss {
    LOSS_TALLIES_FULL,
    LOSS_RING_FULL,
    LOSS_PARTIES_FULL,
    LOSS_TRACKING_FULL, /* no room for a thread, a query or a connection */
    LOSS_UNMATCHED,     /* an end whose start was not kept */
    LOSS_MALFORMED,
    LOSS_COUNT,
};

/* IPv4 is held as ::ffff:a.b.c.d. */
struct endpoint {
    __u32 address[4];
    __u16 port; /* host order */
    __u16 unused;
};
