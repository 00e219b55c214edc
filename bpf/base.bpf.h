/* What every BPF object has: its settings, its scope, its ring and its loss counters. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bpf/kernel.h"
#include "bpf/shared.h"

#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL
#define MAX_CGROUP_DEPTH 64
#define SCOPE_CACHE_SIZE 2048

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define BPF_TABLE(name, map_type, key_type, value_type, entries, flags)                            \
    struct {                                                                                       \
        __uint(type, map_type);                                                                    \
        __uint(max_entries, entries);                                                              \
        __uint(map_flags, flags);                                                                  \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

/* The kernel lets only GPL-compatible programs read its structs. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct probe_config config = {};
__u64 losses[LOSS_COUNT];
__u64 parties_added; /* so that user space reads them before the map is full */

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* sized by user space */
} events SEC(".maps");

/* Each entry is a cgroup's id << 1 | whether it is watched: one word, so it needs no lock. */
static __u64 scope_cache[SCOPE_CACHE_SIZE] __attribute__((aligned(64)));

static __always_inline void count_loss(enum loss loss)
{
    __sync_fetch_and_add(&losses[loss], 1);
}

static __always_inline __u64 elapsed(__u64 start, __u64 end)
{
    return end > start ? end - start : 0;
}

static __noinline __attribute__((unused)) bool descends_from_root(struct cgroup *cgroup)
{
    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == config.root_cgroup)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

/* The id of a cgroup v2 at or under the root, or 0. */
static __always_inline __u64 watched_id(struct cgroup *cgroup)
{
    __u64 id = cgroup->kn->id;
    volatile __u64 *known = &scope_cache[id % SCOPE_CACHE_SIZE];
    __u64 verdict = *known;

    if (verdict >> 1 != id) {
        verdict = id << 1 | descends_from_root(cgroup);
        *known = verdict;
    }
    return verdict & 1 ? id : 0;
}

/* A global function takes no pointer that the verifier knows the type of. */
static __always_inline __u64 as_number(const void *pointer)
{
    __u64 number = 0;

    bpf_probe_read_kernel(&number, sizeof(number), &pointer);
    return number;
}

/* The entry of an array that is used as a cache: each key has one place, which others share. */
static __always_inline void *cached(void *array, __u64 key, __u32 entries)
{
    __u32 index = key % entries;

    return bpf_map_lookup_elem(array, &index);
}

/* Copies a 16-byte name in two loads. */
static __always_inline void copy_comm(char *to, const char *from)
{
    ((__u64 *)to)[0] = ((const __u64 *)from)[0];
    ((__u64 *)to)[1] = ((const __u64 *)from)[1];
}
