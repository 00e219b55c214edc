/*
 * Retransmitted segments, charged to the socket's cgroup: timers and ACKs run over whichever task
 * is on the CPU. One call can resend many segments, so the skb's own count is added.
 *
 * Blind spot: loss on a download is retransmitted by the far end.
 */
#include "bpf/tcp.h"
#include "bpf/socket.bpf.h"
#include "bpf/tally.bpf.h"

const volatile struct tcp_config tcp_config = {};

struct counted {
    __u32 sent, retransmitted;
};

/* Only connections that retransmit have one: the kernel's counters as last read. */
BPF_TABLE(counted_segments, BPF_MAP_TYPE_SK_STORAGE, int, struct counted, 0, BPF_F_NO_PREALLOC);

struct retransmit {
    struct endpoint peer;
    __u32 segments, missed, sent;
    __u64 timer_ns;
    __u8 phase;
    bool after_timeout;
};

static __always_inline void record(__u64 cgroup, const struct retransmit *retransmit)
{
    struct tally *tally = tally_of(cgroup, retransmit->phase, 0);
    struct party_key peer = {.cgroup = cgroup};

    if (!tally)
        return;
    tally_add(tally, TCP_RETRANSMITTED, retransmit->segments + retransmit->missed);
    tally_add(tally, TCP_SENT, retransmit->sent);
    if (retransmit->after_timeout)
        tally_add(tally, TCP_AFTER_TIMEOUT, retransmit->segments);
    if (retransmit->timer_ns && retransmit->after_timeout) {
        tally_add(tally, TCP_TIMEOUTS, 1);
        tally_add(tally, TCP_TIMEOUT_NS, retransmit->timer_ns);
    } else {
        tally_add(tally, TCP_PROBE_NS, retransmit->timer_ns);
    }
    __builtin_memcpy(peer.other, retransmit->peer.address, sizeof(peer.other));
    party_add(&peer, retransmit->segments);

    struct tcp_event *event = event_begin(tally, cgroup, retransmit->timer_ns, sizeof(*event));
    if (!event)
        return;
    event->peer = retransmit->peer;
    event->segments = retransmit->segments;
    event->phase = retransmit->phase;
    event->after_timeout = retransmit->after_timeout;
    event_submit(event);
}

/*
 * The kernel skips a program that an interrupt finds already running, so a storm loses a few runs.
 * The socket's own count makes up for them, where failed attempts can be told apart from it.
 */
static __always_inline __u32 missed_since(struct sock *sk, const struct counted *counted,
                                          __u32 retransmitted)
{
    if (!tcp_config.reports_failures || !counted->retransmitted)
        return 0;
    return elapsed(counted->retransmitted + retransmitted,
                   BPF_CORE_READ((struct tcp_sock *)sk, total_retrans));
}

static __always_inline int skip_failure(struct sock *sk)
{
    struct counted *counted = bpf_sk_storage_get(&counted_segments, sk, 0, 0);

    if (counted)
        counted->retransmitted += missed_since(sk, counted, 0);
    return 0;
}

/* An abort or a failed connect zeroes both counters. Only the second tells that from a wrap. */
static __always_inline __u32 sent_since(struct sock *sk, struct counted *counted,
                                        __u32 retransmitted)
{
    struct tcp_sock *tcp = (void *)sk;
    struct counted now = {BPF_CORE_READ(tcp, segs_out), BPF_CORE_READ(tcp, total_retrans)};
    bool was_zeroed = now.retransmitted < counted->retransmitted + retransmitted;
    __u32 sent = now.sent - (was_zeroed ? 0 : counted->sent);

    *counted = now;
    return sent;
}

/* How long the connection stood still, if a timer caused this retransmit and not an ACK. */
static __always_inline __u64 expired_timer_ns(struct inet_connection_sock *connection,
                                              __u8 recovery)
{
    struct tcp_sock *tcp = (void *)connection;
    __u8 pending = BPF_CORE_READ(connection, icsk_pending);
    __u64 timeout_ns = BPF_CORE_READ(connection, icsk_rto) * tcp_config.jiffy_ns;

    /* No timer is pending only while the retransmission timer itself runs. */
    if (recovery == TCP_CA_LOSS)
        return pending ? 0 : timeout_ns;
    if (recovery >= TCP_CA_RECOVERY || pending != ICSK_TIME_LOSS_PROBE)
        return 0;
    /* Two round trips, and for a lone segment the time that its ACK may be delayed. */
    __u64 probe_ns = BPF_CORE_READ(tcp, srtt_us) / 4 * 1000ULL;
    probe_ns += BPF_CORE_READ(tcp, packets_out) == 1
                    ? BPF_CORE_READ(connection, icsk_rto_min) * tcp_config.jiffy_ns
                    : 2 * NS_PER_MS;
    return MIN(probe_ns, timeout_ns);
}

SEC("tp_btf/tcp_retransmit_skb")
int rp_tcp_resend(__u64 *ctx)
{
    struct sock *sk = (struct sock *)ctx[0];
    struct sk_buff *skb = (struct sk_buff *)ctx[1];
    struct inet_connection_sock *connection = (struct inet_connection_sock *)sk;

    if (tcp_config.reports_failures) {
        barrier_var(ctx); /* keeps the load below out of reach on kernels without the argument */
        if ((int)ctx[2] != 0)
            return skip_failure(sk);
    }
    __u64 cgroup = watched_id(sk->sk_cgrp_data.cgroup);
    if (!cgroup)
        return 0;

    __u8 state = sk->__sk_common.skc_state;
    struct retransmit retransmit = {};
    retransmit.segments = BPF_CORE_READ((struct tcp_skb_cb *)skb->cb, tcp_gso_segs);
    retransmit.phase =
        state == TCP_SYN_SENT || state == TCP_SYN_RECV ? TCP_PHASE_CONNECT : TCP_PHASE_ESTABLISHED;
    __u8 recovery = BPF_CORE_READ_BITFIELD_PROBED(connection, icsk_ca_state);
    retransmit.after_timeout = recovery == TCP_CA_LOSS;
    retransmit.timer_ns = expired_timer_ns(connection, recovery);
    read_peer(&sk->__sk_common, &retransmit.peer);

    struct counted *counted =
        bpf_sk_storage_get(&counted_segments, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (counted) {
        retransmit.missed = missed_since(sk, counted, retransmit.segments);
        retransmit.sent = sent_since(sk, counted, retransmit.segments);
    } else {
        count_loss(LOSS_TRACKING_FULL);
    }
    record(cgroup, &retransmit);
    return 0;
}

SEC("tp_btf/tcp_retransmit_synack")
int rp_tcp_synack(__u64 *ctx)
{
    struct sock *listener = (struct sock *)ctx[0];
    struct request_sock *request = (struct request_sock *)ctx[1];
    __u64 cgroup = watched_id(listener->sk_cgrp_data.cgroup);
    struct retransmit retransmit = {};

    if (!cgroup)
        return 0;
    retransmit.segments = retransmit.sent = 1;
    retransmit.phase = TCP_PHASE_CONNECT;
    retransmit.after_timeout = true;
    read_peer(&request->__req_common, &retransmit.peer);
    record(cgroup, &retransmit);
    return 0;
}

/* Adds what an affected connection sent after its last retransmit. */
SEC("tp_btf/tcp_destroy_sock")
int rp_tcp_closed(__u64 *ctx)
{
    struct sock *sk = (struct sock *)ctx[0];
    struct counted *counted = bpf_sk_storage_get(&counted_segments, sk, 0, 0);

    if (!counted)
        return 0;
    struct tally *tally = tally_of(sk->sk_cgrp_data.cgroup->kn->id, TCP_PHASE_ESTABLISHED, 0);
    if (!tally)
        return 0;
    tally_add(tally, TCP_RETRANSMITTED, missed_since(sk, counted, 0));
    tally_add(tally, TCP_SENT, sent_since(sk, counted, 0));
    return 0;
}

/* Connections that a pod opened, and those that a peer refused. */
SEC("tp_btf/inet_sock_set_state")
int rp_tcp_connect(__u64 *ctx)
{
    enum { REFUSED = 111 };
    struct sock *sk = (struct sock *)ctx[0];

    if ((int)ctx[1] != TCP_SYN_SENT)
        return 0;
    bool refused = (int)ctx[2] == TCP_CLOSE && sk->sk_err == REFUSED;
    __u64 cgroup = watched_id(sk->sk_cgrp_data.cgroup);
    struct tally *tally = cgroup && (refused || (int)ctx[2] == TCP_ESTABLISHED)
                              ? tally_of(cgroup, TCP_CONNECTIONS, 0)
                              : NULL;
    if (!tally)
        return 0;
    tally_add(tally, refused ? TCP_REFUSED : TCP_OPENED, 1);
    struct tcp_event *event = refused ? event_begin(tally, cgroup, 0, sizeof(*event)) : NULL;
    if (!event)
        return 0;
    event->peer = (struct endpoint){};
    read_peer(&sk->__sk_common, &event->peer);
    event->phase = TCP_CONNECTIONS;
    event_submit(event);
    return 0;
}
