/* Hashes that the probes and user space agree on. Compiled for both. */
#pragma once

#include "bpf/shared.h"

static inline __attribute__((always_inline)) __u64 scramble(__u64 value)
{
    value *= 0x9e3779b97f4a7c15ULL;
    value = (value ^ value >> 32) * 0xd6e8feb86659fd93ULL;
    return value ^ value >> 32;
}

static inline __attribute__((always_inline)) __u64 key_of_peer(__u64 cgroup,
                                                               const struct endpoint *peer)
{
    __u64 key = cgroup << 16 | peer->port;

    for (int i = 0; i < 4; i++)
        key = scramble(key) ^ peer->address[i];
    return scramble(key);
}
