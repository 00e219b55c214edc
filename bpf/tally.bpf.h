/* Exact totals for each cgroup, and the rate-limited events that serve as their examples. */
#pragma once

#include "bpf/base.bpf.h"

#define EVENT_BURST 4

/* Preallocated, as the scheduler's hook must never allocate. Sized by user space. */
BPF_TABLE(tallies, BPF_MAP_TYPE_HASH, struct tally_key, struct tally, 1, 0);
BPF_TABLE(parties, BPF_MAP_TYPE_HASH, struct party_key, struct party_total, 1, 0);

static const struct tally empty_tally;

static __always_inline void *find_or_add(void *map, const void *key, const void *empty,
                                         enum loss loss)
{
    void *value = bpf_map_lookup_elem(map, key);

    if (value)
        return value;
    bpf_map_update_elem(map, key, empty, BPF_NOEXIST);
    value = bpf_map_lookup_elem(map, key);
    if (!value)
        count_loss(loss);
    return value;
}

static __always_inline struct tally *tally_of(__u64 cgroup, __u32 kind, __u32 detail)
{
    struct tally_key key = {cgroup, kind, detail};

    return find_or_add(&tallies, &key, &empty_tally, LOSS_TALLIES_FULL);
}

static __always_inline void tally_add(struct tally *tally, int value, __u64 amount)
{
    __sync_fetch_and_add(&tally->values[value], amount);
}

static __always_inline void tally_sample(struct tally *tally, __u64 ns)
{
    __u64 bucket = duration_bucket(ns);

    barrier_var(bucket);
    if (bucket < DURATION_BUCKETS)
        __sync_fetch_and_add(&tally->buckets[bucket], 1);
}

static __always_inline struct party_total *party_add(const struct party_key *key, __u64 amount)
{
    struct party_total *party = find_or_add(&parties, key, &empty_tally, LOSS_PARTIES_FULL);

    if (!party)
        return NULL;
    if (!party->amount)
        __sync_fetch_and_add(&parties_added, 1);
    __sync_fetch_and_add(&party->amount, amount);
    return party;
}

/*
 * A tally may send a few events an interval, and after those only one that is a quarter worse than
 * all before it. CPUs race here; at worst an extra event gets through.
 */
static __always_inline bool event_admitted(struct tally *tally, __u64 now, __u64 severity)
{
    if (elapsed(tally->interval_start_ns, now) >= config.event_interval_ns) {
        tally->interval_start_ns = now;
        tally->interval_worst = 0;
        tally->events_sent = 0;
    }
    __u64 worst = tally->interval_worst;
    if (tally->events_sent >= EVENT_BURST && severity <= worst + worst / 4) {
        __sync_fetch_and_add(&tally->events_skipped, 1);
        return false;
    }
    tally->events_sent++;
    tally->interval_worst = MAX(worst, severity);
    return true;
}

/* An event of `size` bytes with its header filled in, or NULL if it is not to be sent. */
static __always_inline void *event_begin(struct tally *tally, __u64 cgroup, __u64 duration_ns,
                                         __u64 size)
{
    __u64 now = bpf_ktime_get_ns();

    if (!event_admitted(tally, now, duration_ns))
        return NULL;
    struct event_header *header = bpf_ringbuf_reserve(&events, size, 0);
    if (!header) {
        count_loss(LOSS_RING_FULL);
        return NULL;
    }
    *header = (struct event_header){cgroup, now, duration_ns};
    return header;
}

/* User space reads the ring every second, and is woken sooner only when it is filling up. */
static __always_inline void event_submit(void *event)
{
    bool filling = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) >
                   bpf_ringbuf_query(&events, BPF_RB_RING_SIZE) / 4;

    bpf_ringbuf_submit(event, filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
