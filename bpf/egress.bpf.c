/*
 * Who sends, and whose packets queue on their way out; and, only with --apply, the pacing of those
 * that yield. No packet is dropped or held: TCP is made to send later. Nothing here outlives the
 * program, since a socket's pace is worked out afresh at each acknowledgement.
 */
#include "bpf/egress.h"
#include "bpf/contention.h"
#include "bpf/keys.h"
#include "bpf/socket.bpf.h"

#define SOL_SOCKET 1
#define SO_MAX_PACING_RATE 47
#define NO_RATE 0xffffffffU
#define SEND 1
#define SEND_AND_BACK_OFF 3
#define BACK_OFF_LEAD_NS (10 * NS_PER_MS)
#define LONGEST_LEAD_NS NS_PER_S
#define LEAST_TRIP_EPOCH_SHIFT 38 /* 275 s, about as long as TCP remembers its own */

BPF_TABLE(workloads, BPF_MAP_TYPE_HASH, __u64, struct sender, CONTENTION_MAX_WORKLOADS, 0);
BPF_TABLE(paces, BPF_MAP_TYPE_HASH, __u64, struct pace, CONTENTION_MAX_WORKLOADS, 0);
/* By peer: a connection that is opened into a queue never sees a round trip without it. */
BPF_TABLE(least_trips, BPF_MAP_TYPE_LRU_HASH, __u64, __u32, 8192, 0);

#include "bpf/workload.bpf.h"

/* 0 too for a connection that stays in its own network namespace. */
static __always_inline __u64 sender_of(const struct tcp_sock *tcp, struct endpoint *peer)
{
    const struct sock *sk = (const struct sock *)as_number(tcp);
    __u64 id = tcp ? workload_of(BPF_CORE_READ(sk, sk_cgrp_data.cgroup)) : 0;

    if (id)
        read_peer(&sk->__sk_common, peer);
    return id && !is_own_address(&sk->__sk_common, peer) ? id : 0;
}

static __always_inline __u32 least_trip_us(__u64 id, const struct endpoint *peer, __u32 own_us)
{
    __u64 key = id ^ (bpf_ktime_get_ns() >> LEAST_TRIP_EPOCH_SHIFT << 48);

    for (int i = 0; i < 4; i++)
        key = scramble(key ^ peer->address[i]);
    const __u32 *known_us = bpf_map_lookup_elem(&least_trips, &key);
    if (known_us && *known_us <= own_us)
        return *known_us;
    bpf_map_update_elem(&least_trips, &key, &own_us, BPF_ANY);
    return own_us;
}

SEC("cgroup_skb/egress")
int rp_sent(struct __sk_buff *packet)
{
    struct bpf_sock *sk = packet->sk;
    const struct bpf_tcp_sock *trips = sk ? bpf_tcp_sock(sk) : NULL;
    struct endpoint peer = {};

    if (!trips || !trips->srtt_us)
        return SEND;
    __u64 id = sender_of(bpf_skc_to_tcp_sock(sk), &peer);
    struct sender *sender = bpf_map_lookup_elem(&workloads, &id);
    if (!sender)
        return SEND;
    __sync_fetch_and_add(&sender->packets, 1);
    __sync_fetch_and_add(&sender->bytes, packet->len);
    __sync_fetch_and_add(&sender->queued_us,
                         elapsed(least_trip_us(id, &peer, trips->rtt_min), trips->srtt_us >> 3));
    return SEND;
}

/* How long from now until the workload may send again, once these bytes have gone. */
static __always_inline __u64 lead_ns(__u64 id, __u64 bytes)
{
    struct pace *pace = bpf_map_lookup_elem(&paces, &id);

    if (!pace || !pace->bytes_per_s)
        return 0;
    __u64 now = bpf_ktime_get_ns();
    __u64 lead = MIN(elapsed(now, pace->sent_until_ns), LONGEST_LEAD_NS) +
                 bytes * NS_PER_S / pace->bytes_per_s;
    pace->sent_until_ns = now + lead;
    return lead;
}

/* Setting a socket's ceiling lowers its present rate too, which stays when the ceiling is put back.
 */
static __always_inline void delay_next_packet(struct bpf_sock_ops *ops, const struct tcp_sock *tcp,
                                              __u64 bytes, __u64 lead)
{
    __u64 own = BPF_CORE_READ((const struct sock *)as_number(tcp), sk_max_pacing_rate);
    __u32 rate = MAX(MIN(bytes * NS_PER_S / lead, NO_RATE - 1), 1), ceiling = MIN(own, NO_RATE);

    if (own >= NO_RATE && own != ~0ULL)
        return;
    bpf_setsockopt(ops, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, sizeof(rate));
    bpf_setsockopt(ops, SOL_SOCKET, SO_MAX_PACING_RATE, &ceiling, sizeof(ceiling));
}

/* The question of room for header options is the one call that TCP makes just before it sends. */
SEC("sockops")
int rp_pace(struct bpf_sock_ops *ops)
{
    struct bpf_sock *sk = ops->sk;
    __u32 op = ops->op, bytes = ops->skb_len;
    bool sends = op == BPF_SOCK_OPS_HDR_OPT_LEN_CB;
    struct endpoint peer = {};

    if (!sk || (sends ? !bytes
                      : op != BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB &&
                            op != BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB))
        return 1;
    const struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
    __u64 id = sender_of(tcp, &peer), lead = sends ? lead_ns(id, bytes) : 0;
    const struct sender *sender = sends ? NULL : bpf_map_lookup_elem(&workloads, &id);

    if (lead)
        delay_next_packet(ops, tcp, bytes, lead);
    if (sender && sender->yields)
        bpf_sock_ops_cb_flags_set(
            ops, (int)(ops->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG));
    return 1;
}

/* A connection from before its workload was known makes no such call, but heeds congestion. */
SEC("cgroup_skb/egress")
int rp_pace_older(struct __sk_buff *packet)
{
    struct bpf_sock *sk = packet->sk;
    const struct tcp_sock *tcp = sk ? bpf_skc_to_tcp_sock(sk) : NULL;
    struct endpoint peer = {};

    if (!tcp || tcp->bpf_sock_ops_cb_flags & BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG)
        return SEND;
    if (lead_ns(sender_of(tcp, &peer), packet->len) > BACK_OFF_LEAD_NS)
        return SEND_AND_BACK_OFF;
    return SEND;
}
