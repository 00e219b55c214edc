/* Finds the DNS messages in a TCP stream: each has a two-byte length, and segments cut anywhere. */
#pragma once

#include "bpf/dns_lookup.bpf.h"
#include "bpf/dns_ports.bpf.h"

#define MAX_MESSAGES_PER_SEGMENT 128
#define TCP_FLAG_SYN 0x02

struct stream {
    __u32 next_sequence;
    __u8 in_step;
    __u8 started;
    __u8 guessing;      /* that a message began where it resumed after a gap */
    __u32 length_bytes; /* of the current message's two, how many were read */
    __u32 length;
    __u32 to_skip;
    __u32 cursor, end; /* in the packet being read */
    struct dns_message message;
    __u8 slack[DNS_HEAD_SIZE]; /* the verifier bounds an offset and a size, but not their sum */
};

struct connection {
    struct stream queries, replies;
    struct stream early_replies; /* segments that overtook a lost one are not seen again */
};

BPF_TABLE(connections, BPF_MAP_TYPE_SK_STORAGE, int, struct connection, 0, BPF_F_NO_PREALLOC);

static __always_inline void read_length_byte(struct __sk_buff *skb, struct stream *stream)
{
    __u8 byte = 0;

    bpf_skb_load_bytes(skb, stream->cursor++, &byte, 1);
    stream->length = (stream->length << 8 | byte) & 0xffff;
    stream->length_bytes++;
    stream->message.head.size = 0;
}

/* Reads as much of the message's head as the packet has. True once it is whole. */
static __always_inline bool read_head(struct __sk_buff *skb, struct stream *stream)
{
    struct dns_head *head = &stream->message.head;
    __u64 have = head->size, wanted = MIN(stream->length, DNS_HEAD_SIZE);
    __u64 last = MIN(wanted - have, stream->end - stream->cursor) - 1;

    barrier_var(last);
    if (have < DNS_HEAD_SIZE && last < DNS_HEAD_SIZE) {
        bpf_skb_load_bytes(skb, stream->cursor, head->bytes + have, last + 1);
        stream->cursor += last + 1;
        head->size += last + 1;
    }
    return head->size == wanted;
}

/* Returns 0 when the packet is used up. */
__noinline int dns_stream_step(struct __sk_buff *skb, struct stream *stream, __u32 egress)
{
    if (!stream || stream->cursor >= stream->end)
        return 0;
    if (stream->to_skip) {
        __u32 skipped = MIN(stream->to_skip, stream->end - stream->cursor);
        stream->to_skip -= skipped;
        stream->cursor += skipped;
    }
    for (int i = 0; i < 2; i++)
        if (stream->length_bytes < 2 && stream->cursor < stream->end)
            read_length_byte(skb, stream);
    if (stream->length_bytes < 2 || !read_head(skb, stream))
        return 0;
    if (stream->guessing && !dns_name_size(&stream->message.head)) {
        stream->in_step = false;
        return 0;
    }
    stream->guessing = false;
    stream->to_skip = stream->length - stream->message.head.size;
    stream->length_bytes = 0;

    stream->message.socket = bpf_get_socket_cookie(skb);
    stream->message.time_ns = bpf_ktime_get_ns();
    read_message(&stream->message, egress);
    return 1;
}

/* Moves the stream to `sequence`, if all that lies between was to be skipped anyway. */
static __always_inline bool skip_to(struct stream *stream, __u32 sequence)
{
    __u32 gap = sequence - stream->next_sequence;

    if (!stream->in_step || gap > stream->to_skip)
        return false;
    stream->to_skip -= gap;
    stream->next_sequence = sequence;
    return true;
}

static __always_inline void restart(struct __sk_buff *skb, struct stream *stream, __u32 sequence,
                                    bool after_gap)
{
    __u64 socket = bpf_get_socket_cookie(skb);
    struct resolver *resolver = after_gap ? bpf_map_lookup_elem(&resolvers, &socket) : NULL;

    if (resolver)
        resolver->gap_ns = bpf_ktime_get_ns();
    stream->to_skip = stream->length_bytes = 0;
    stream->next_sequence = sequence;
    stream->in_step = stream->started = true;
    stream->guessing = after_gap;
}

/* The stream that reads this segment, placed at or past its start. */
static __always_inline struct stream *stream_for(struct __sk_buff *skb, struct bpf_sock *sk,
                                                 struct connection *connection, __u32 sequence,
                                                 bool egress)
{
    struct stream *stream = egress ? &connection->queries : &connection->replies;

    if ((stream->in_step && (__s32)(sequence - stream->next_sequence) < 0) ||
        skip_to(stream, sequence))
        return stream;
    if (!egress && skip_to(&connection->early_replies, sequence))
        return &connection->early_replies;

    struct bpf_tcp_sock *tcp = egress ? NULL : bpf_tcp_sock(sk);
    bool early = tcp && (__s32)(sequence - tcp->rcv_nxt) > 0;
    if (early)
        stream = &connection->early_replies;
    restart(skb, stream, sequence, early || stream->started);
    return stream;
}

static __noinline bool begins_with_query(struct __sk_buff *skb, __u32 at)
{
    struct dns_head head = {};
    __be16 length = 0;

    bpf_skb_load_bytes(skb, at, &length, sizeof(length));
    load_head(skb, at + sizeof(length), &head);
    return dns_is_stub_query(&head, bpf_ntohs(length));
}

/* NULL if it is not DNS, or has no payload yet. */
static __always_inline struct connection *connection_of(struct __sk_buff *skb, struct bpf_sock *sk,
                                                        __u32 payload_at,
                                                        const struct endpoint *server, bool egress)
{
    struct connection *connection = bpf_sk_storage_get(&connections, sk, 0, 0);
    bool other_port = server->port != bpf_ntohs(DNS_PORT);

    if (!connection) {
        if (payload_at >= skb->len ||
            (other_port && !(egress && is_streams_start(sk) && begins_with_query(skb, payload_at))))
            return NULL;
        connection = bpf_sk_storage_get(&connections, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    }
    if (!connection) {
        count_loss(LOSS_TRACKING_FULL);
    } else if (other_port && egress) {
        *stream_port_flag(bpf_htons(server->port)) = true;
        note_other_server(bpf_skb_cgroup_id(skb), server);
    }
    return connection;
}

static __noinline void read_segment(struct __sk_buff *skb, __u32 tcp_at,
                                    const struct endpoint *server, bool egress)
{
    struct {
        __be32 ports, sequence, acknowledged;
        __u8 data_offset, flags;
    } tcp;
    struct bpf_sock *sk = skb->sk;

    if (bpf_skb_load_bytes(skb, tcp_at, &tcp, sizeof(tcp)) || !sk || !(sk = bpf_sk_fullsock(sk)))
        return;
    /* With Fast Open a SYN has a payload, which comes after the SYN's own number. */
    bool syn = tcp.flags & TCP_FLAG_SYN;
    __u32 payload_at = tcp_at + (tcp.data_offset >> 4) * 4,
          sequence = bpf_ntohl(tcp.sequence) + syn;
    struct connection *connection = connection_of(skb, sk, payload_at, server, egress);
    if (!connection)
        return;
    /* A reply can then come before the socket has taken in the SYN-ACK, and knows what is next. */
    if (syn && !egress && !connection->replies.started)
        restart(skb, &connection->replies, sequence, false);
    if (payload_at >= skb->len ||
        (!egress && !connection->replies.started && sk->state == TCP_SYN_SENT))
        return;

    struct stream *stream = stream_for(skb, sk, connection, sequence, egress);
    __u32 already_read = stream->next_sequence - sequence;
    if (already_read >= skb->len - payload_at)
        return;
    stream->cursor = payload_at + already_read;
    stream->end = skb->len;
    stream->next_sequence += stream->end - stream->cursor;
    stream->message.cgroup = bpf_skb_cgroup_id(skb);
    stream->message.server = *server;
    stream->message.over_tcp = true;
    for (int step = 0; step < MAX_MESSAGES_PER_SEGMENT; step++)
        if (!dns_stream_step(skb, stream, egress))
            return;
    stream->in_step = false;
    count_loss(LOSS_TRACKING_FULL);
}
