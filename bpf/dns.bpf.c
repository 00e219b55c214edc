/*
 * DNS lookups, read from the packets of sockets under the root, so that any resolver in any network
 * namespace is seen. Only clients count: queries on the way out, replies on the way in. Every
 * packet is passed on unchanged.
 *
 * Encrypted DNS is a blind spot.
 */
#include <linux/in.h>

#include "bpf/dns_stream.bpf.h"

#define PASS 1
#define IPV4_HEADER_SIZE 20
#define IPV6_HEADER_SIZE 40
#define UDP_HEADER_SIZE 8
#define TCP_DATA_OFFSET_AT 12
#define ANSWERED_NAMES 8191
#define ANSWER_INTERVAL_NS (200 * NS_PER_MS)
#define MAX_IPV6_EXTENSIONS 4
#define IS_IPV6_EXTENSION(next) ((next) == 0 || (next) == 43 || (next) == 60)

/* When each cgroup lost its last process: its unanswered queries were cut short, not timed out. */
BPF_TABLE(emptied, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 1024, 0);

/* When each name's answer was last sent to user space. */
BPF_TABLE(answered, BPF_MAP_TYPE_ARRAY, __u32, __u64, ANSWERED_NAMES, 0);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 64 * 1024);
} answers SEC(".maps");

const volatile bool sends_answers = false;

struct packet {
    struct endpoint server;
    __u32 transport_at;
    __u8 protocol;
    bool ipv4, connected;
};

static __always_inline __u8 byte_at(struct __sk_buff *skb, __u32 at)
{
    __u8 byte = 0xff;

    bpf_skb_load_bytes(skb, at, &byte, 1);
    return byte;
}

static __always_inline void read_ip_header(struct __sk_buff *skb, struct packet *packet,
                                           bool egress)
{
    __u8 first = byte_at(skb, 0);

    if (first >> 4 == 4) {
        packet->transport_at = (first & 0xf) * 4;
        packet->protocol = byte_at(skb, 9);
        packet->ipv4 = true;
        packet->server.address[2] = bpf_htonl(0xffff);
        bpf_skb_load_bytes(skb, egress ? 16 : 12, &packet->server.address[3], 4);
        return;
    }
    packet->transport_at = IPV6_HEADER_SIZE;
    packet->protocol = byte_at(skb, 6);
    bpf_skb_load_bytes(skb, egress ? 24 : 8, packet->server.address, 16);
    for (int i = 0; i < MAX_IPV6_EXTENSIONS && IS_IPV6_EXTENSION(packet->protocol); i++) {
        packet->protocol = byte_at(skb, packet->transport_at);
        packet->transport_at += 8 + 8 * byte_at(skb, packet->transport_at + 1);
    }
}

static __always_inline void take_socket_peer(const struct bpf_sock *sk, struct packet *packet)
{
    /* Volatile, as the verifier takes each of a socket's fields only at a constant offset. */
    const volatile struct bpf_sock *fields = sk;
    __u32 *address = packet->server.address, ipv4 = fields->dst_ip4;

    if (packet->ipv4) {
        address[3] = ipv4;
        return;
    }
    address[0] = fields->dst_ip6[0];
    address[1] = fields->dst_ip6[1];
    address[2] = fields->dst_ip6[2];
    address[3] = fields->dst_ip6[3];
}

/* NAT in the sender's own namespace comes before this hook, but the socket knows what was asked. */
static __always_inline void read_packet(struct __sk_buff *skb, struct packet *packet, bool egress)
{
    struct bpf_sock *sk = skb->sk;
    __be16 port = sk ? sk->dst_port : 0;

    read_ip_header(skb, packet, egress);
    packet->connected = port != 0;
    if (sk && port)
        take_socket_peer(sk, packet);
    else
        bpf_skb_load_bytes(skb, packet->transport_at + (egress ? 2 : 0), &port, sizeof(port));
    packet->server.port = bpf_ntohs(port);
}

static __always_inline void send_answer(struct __sk_buff *skb, __u32 payload_at,
                                        const struct dns_message *reply)
{
    const struct dns_head *head = &reply->head;
    __u64 name_size = dns_name_size(head), now = reply->time_ns;

    if (!name_size || !DNS_IS_REPLY(head) || !DNS_ANSWERS(head))
        return;
    __u64 key = reply->cgroup << 32 ^ dns_name_hash(head, name_size + 2);
    __u64 *sent_ns = cached(&answered, key, ANSWERED_NAMES);
    if (!sent_ns || now - *sent_ns < ANSWER_INTERVAL_NS)
        return;
    struct dns_answer *answer = bpf_ringbuf_reserve(&answers, sizeof(*answer), 0);
    if (!answer)
        return;
    *sent_ns = now;
    __u64 last = MIN(elapsed(payload_at, skb->len), DNS_ANSWER_SIZE) - 1;
    barrier_var(last);
    answer->cgroup = reply->cgroup;
    answer->size = 0;
    if (last < DNS_ANSWER_SIZE && !bpf_skb_load_bytes(skb, payload_at, answer->bytes, last + 1))
        answer->size = last + 1;
    bpf_ringbuf_submit(answer, BPF_RB_NO_WAKEUP);
}

/* On another port, a query must be exact, and a reply must come to a socket that has sent one. */
static __always_inline bool is_dns_on_other_port(const struct dns_message *message, __u64 size,
                                                 bool egress)
{
    const struct dns_head *head = &message->head;

    if (!egress)
        return bpf_map_lookup_elem(&resolvers, &message->socket) &&
               (dns_name_size(head) || (head->size >= DNS_HEADER_SIZE && !DNS_QUESTIONS(head)));
    if (!dns_is_stub_query(head, size))
        return false;
    note_other_server(message->cgroup, &message->server);
    return true;
}

static __noinline void read_datagram(struct __sk_buff *skb, const struct packet *packet,
                                     bool egress)
{
    struct dns_message message = {
        .socket = bpf_get_socket_cookie(skb),
        .cgroup = bpf_skb_cgroup_id(skb),
        .time_ns = bpf_ktime_get_ns(),
        .server = packet->server,
        .unconnected = !packet->connected,
    };
    __u32 payload_at = packet->transport_at + UDP_HEADER_SIZE;

    load_head(skb, payload_at, &message.head);
    if (message.server.port != bpf_ntohs(DNS_PORT) &&
        !is_dns_on_other_port(&message, elapsed(payload_at, skb->len), egress))
        return;
    if (sends_answers && !egress)
        send_answer(skb, payload_at, &message);
    read_message(&message, egress);
}

static __always_inline bool datagram_may_be_dns(struct __sk_buff *skb, __u32 payload_at)
{
    const __u8 *payload = (void *)(long)skb->data + payload_at;
    __u8 copy[8];

    if (payload + sizeof(copy) <= (__u8 *)(long)skb->data_end)
        return has_dns_counts(payload);
    return !bpf_skb_load_bytes(skb, payload_at, copy, sizeof(copy)) && has_dns_counts(copy);
}

static __always_inline bool transport_may_be_dns(struct __sk_buff *skb, const __u8 *ip,
                                                 const __u8 *end, __u32 at, __u8 protocol,
                                                 bool egress)
{
    struct bpf_sock *sk = skb->sk;
    __be16 sockets_port = sk ? sk->dst_port : 0;

    if (*(const __be16 *)(ip + at + (egress ? 2 : 0)) == DNS_PORT || sockets_port == DNS_PORT)
        return true;
    if (protocol == IPPROTO_UDP)
        return datagram_may_be_dns(skb, at + UDP_HEADER_SIZE);
    if (protocol != IPPROTO_TCP || !sk)
        return false;
    if (*stream_port_flag(sockets_port) && bpf_sk_storage_get(&connections, sk, 0, 0))
        return true;
    return egress && skb->len <= LARGEST_FIRST_PACKET && ip + at + TCP_DATA_OFFSET_AT + 1 <= end &&
           skb->len >= at + (ip[at + TCP_DATA_OFFSET_AT] >> 4) * 4 + SMALLEST_QUERY &&
           is_streams_start(sk);
}

/* All that most packets cost: a few loads from the linear part. Unusual headers get a full look. */
static __always_inline bool may_be_dns(struct __sk_buff *skb, bool egress)
{
    const __u8 *ip = (void *)(long)skb->data, *end = (void *)(long)skb->data_end;

    if (ip + IPV4_HEADER_SIZE + 4 > end)
        return true;
    if (ip[0] == 0x45)
        return transport_may_be_dns(skb, ip, end, IPV4_HEADER_SIZE, ip[9], egress);
    if (ip[0] >> 4 != 6 || ip + IPV6_HEADER_SIZE + 4 > end || IS_IPV6_EXTENSION(ip[6]))
        return true;
    return transport_may_be_dns(skb, ip, end, IPV6_HEADER_SIZE, ip[6], egress);
}

static __always_inline int observe(struct __sk_buff *skb, bool egress)
{
    if (!may_be_dns(skb, egress))
        return PASS;
    struct packet packet = {};
    read_packet(skb, &packet, egress);
    if (packet.protocol == IPPROTO_UDP)
        read_datagram(skb, &packet, egress);
    else if (packet.protocol == IPPROTO_TCP)
        read_segment(skb, packet.transport_at, &packet.server, egress);
    return PASS;
}

SEC("cgroup_skb/ingress")
int rp_dns_ingress(struct __sk_buff *skb)
{
    return observe(skb, false);
}

/* A resolver that closes its socket has stopped waiting. */
SEC("cgroup/sock_release")
int rp_dns_closed(struct bpf_sock *sk)
{
    __u64 socket = bpf_get_socket_cookie(sk);
    struct resolver *resolver = bpf_map_lookup_elem(&resolvers, &socket);

    if (resolver && resolver->in_flight > 0)
        resolver->closed_ns = bpf_ktime_get_ns();
    else if (resolver)
        bpf_map_delete_elem(&resolvers, &socket);
    return PASS;
}

/* Attached after the two above, so that no query is seen whose reply would not be. */
SEC("cgroup_skb/egress")
int rp_dns_egress(struct __sk_buff *skb)
{
    return observe(skb, true);
}

SEC("tp_btf/cgroup_notify_populated")
int rp_dns_emptied(__u64 *ctx)
{
    __u64 cgroup = watched_id((struct cgroup *)ctx[0]), now = bpf_ktime_get_ns();

    if (cgroup && (int)ctx[2] == 0 && ((struct cgroup *)ctx[0])->root->hierarchy_id == 0)
        bpf_map_update_elem(&emptied, &cgroup, &now, BPF_ANY);
    return 0;
}

struct sweep {
    __u64 now;
    __u64 last; /* the agent is stopping */
};

static struct dns_message swept_query;

/* All its servers failed and no more were asked, or the resolver took one's failure as final. */
static __always_inline bool has_failed(const struct dns_message *query,
                                       const struct resolver *resolver, __u64 now)
{
    __u64 copies_until_ns = query->end_ns + FAN_OUT_NS;

    if (awaited_copies(query))
        return resolver->closed_ns && resolver->closed_ns < copies_until_ns;
    return !resolver->asked_ns || resolver->closed_ns || now >= copies_until_ns;
}

static long sweep_query(void *map, const struct query_key *key, const struct dns_message *query,
                        const struct sweep *sweep)
{
    static const struct resolver unknown;
    const __u64 *emptied_ns = bpf_map_lookup_elem(&emptied, &query->cgroup);
    const struct resolver *resolver = bpf_map_lookup_elem(&resolvers, &query->socket) ?: &unknown;
    bool run_ended = emptied_ns && *emptied_ns > query->time_ns;
    __u64 watched_until = run_ended ? *emptied_ns : sweep->now, gap_ns = resolver->gap_ns;
    bool overdue = elapsed(query->time_ns, watched_until) >= DNS_TIMEOUT_NS;
    /* At the first truncated reply glibc turns to TCP, and closes the socket on its other query. */
    bool moved_on = resolver->got_truncated && resolver->closed_ns;
    bool over = run_ended || sweep->last;

    if (!query->cgroup)
        return 0;
    if (query->failures && has_failed(query, resolver, over ? ~0ULL : sweep->now)) {
        if (settle(key, query, &swept_query, query->outcome, query->end_ns))
            dns_count(&swept_query);
        return 0;
    }
    if (!overdue && !moved_on && !over)
        return 0;
    if (!settle(key, query, &swept_query, overdue && !moved_on && !gap_ns ? DNS_TIMEOUT : DNS_OTHER,
                gap_ns ?: resolver->closed_ns ?: watched_until))
        return 0;
    swept_query.cut_short = swept_query.outcome == DNS_OTHER;
    if (swept_query.cut_short && gap_ns)
        count_loss(LOSS_UNMATCHED);
    dns_count(&swept_query);
    return 0;
}

/* Not left to the socket's release: it may stay open for days, or send after it was closed. */
static long sweep_resolver(void *map, const __u64 *socket, const struct resolver *resolver,
                           const struct sweep *sweep)
{
    if (resolver->asked_ns && elapsed(resolver->asked_ns, sweep->now) > DNS_TIMEOUT_NS)
        bpf_map_delete_elem(map, socket);
    return 0;
}

/* Run by user space, every few seconds and before each reading. */
SEC("raw_tp")
int rp_dns_sweep(struct bpf_raw_tracepoint_args *ctx)
{
    struct sweep sweep = {bpf_ktime_get_ns(), ctx->args[0]};

    bpf_for_each_map_elem(&queries, sweep_query, &sweep, 0);
    bpf_for_each_map_elem(&resolvers, sweep_resolver, &sweep, 0);
    return 0;
}
