/* The wall account's settings, and the ring that its samples go to. */
#pragma once

#include "bpf/base.bpf.h"
#include "bpf/wall.h"

/*
 * A stack can be read only as its thread goes to sleep, before the sleep's length is known, and a
 * look costs some microseconds. So it puts the thread in debt, in ticks. The deeper that is, the
 * less likely another look at a known place, so that looks favour no part of a step.
 */
#define LOOK_AT_NEW_PLACE 1
#define LOOK_AT_KNOWN_PLACE 8
#define DEBT_OF_EVERY_LOOK 64
#define DEBT_OF_KNOWN_PLACES 128
#define MAX_DEBT 255

/* What is cached of a thread's places and code is kept for 4 s. */
#define LATELY_SHIFT 32

const volatile struct wall_config wall_config = {};
__u64 samples_lost;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* sized by user space */
} samples SEC(".maps");

__noinline __u64 next_tick(__u64 now, __u64 level)
{
    return level <= MAX_TICK_LEVEL ? tick_after(now, level) : now + NS_PER_S;
}

static __always_inline __u32 signature_of(__u64 stack_pointer, __u64 instruction_pointer)
{
    return scramble(stack_pointer ^ instruction_pointer << 20);
}

/* User space reads the ring every second, and is woken sooner only when it is filling up. */
static __always_inline bool send_sample(void *sample, __u64 size)
{
    bool filling = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) >
                   bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE) / 4;

    if (bpf_ringbuf_output(&samples, sample, size,
                           filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0)
        return true;
    __sync_fetch_and_add(&samples_lost, 1);
    return false;
}

static __always_inline void *scratch_of(void *map)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(map, &zero);
}

/* 0 where it cannot be read. Nothing is ever paged in. */
static __always_inline __u64 user_word(__u64 address)
{
    __u64 word = 0;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

static __always_inline __u64 kernel_word(__u64 address)
{
    __u64 word = 0;

    bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
    return word;
}
