/*
 * DNS on a port other than 53. A load balancer that works on sockets, as Cilium's, changes the port
 * before there is a packet, and may run before any hook of ours. So a query is known by its bytes.
 */
#pragma once

#include "bpf/base.bpf.h"
#include "bpf/dns.h"

#define DNS_PORT bpf_htons(53)
#define SMALLEST_QUERY (DNS_HEADER_SIZE + 5)
#define LARGEST_FIRST_PACKET 1024 /* of a stream: three of the longest questions */

/* For the wall account, which has only a socket's peer to tell a lookup by. */
__u64 other_servers[DNS_OTHER_SERVERS];

/* By a byte of the port: whether a TCP stream to it was DNS. Others need no look at their socket.
 */
static __u8 stream_ports[256];

static __always_inline __u8 *stream_port_flag(__be16 port)
{
    return &stream_ports[port >> 8];
}

static __always_inline void note_other_server(__u64 cgroup, const struct endpoint *server)
{
    __u64 key = key_of_peer(cgroup, server), index = key % DNS_OTHER_SERVERS;

    barrier_var(index);
    if (index < DNS_OTHER_SERVERS)
        other_servers[index] = key;
}

/* A SYN counts as one byte. */
static __always_inline bool is_streams_start(struct bpf_sock *sk)
{
    const struct bpf_tcp_sock *tcp = bpf_tcp_sock(sk);

    return tcp && tcp->bytes_acked <= 1;
}

/* One question or none, and fewer than 256 answers: true of few datagrams that are not DNS. */
static __always_inline bool has_dns_counts(const __u8 *header)
{
    return (header[4] | header[5] >> 1 | header[6]) == 0;
}
