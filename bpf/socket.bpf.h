/* A socket's addresses. */
#pragma once

#include "bpf/base.bpf.h"

static __always_inline void read_peer(const struct sock_common *common, struct endpoint *peer)
{
    peer->port = bpf_ntohs(BPF_CORE_READ(common, skc_dport));
    if (BPF_CORE_READ(common, skc_family) == AF_INET) {
        peer->address[2] = bpf_htonl(0xffff);
        peer->address[3] = BPF_CORE_READ(common, skc_daddr);
    } else if (bpf_core_field_exists(common->skc_v6_daddr)) {
        bpf_core_read(peer->address, sizeof(peer->address), &common->skc_v6_daddr);
    }
}

/* Whether what the peer sends stays in the socket's own network namespace. */
static __always_inline bool is_own_address(const struct sock_common *common,
                                           const struct endpoint *peer)
{
    __u32 last = peer->address[3];

    if (peer->address[2] == bpf_htonl(0xffff))
        return bpf_ntohl(last) >> 24 == 127 || last == BPF_CORE_READ(common, skc_rcv_saddr);
    return bpf_core_field_exists(common->skc_v6_daddr) &&
           last == BPF_CORE_READ(common, skc_v6_rcv_saddr.in6_u.u6_addr32[3]);
}
