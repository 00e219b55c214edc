#include "exporter/net/peer.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include "exporter/base/cleanup.h"

struct endpoint {
    int family;
    uint16_t port; /* in network order, as is the address */
    uint32_t address[4];
};

/* An IPv4 peer of an IPv6 socket is given as IPv4. */
static struct endpoint endpoint_of(int fd, bool of_peer)
{
    struct sockaddr_in6 v6 = {0};
    struct sockaddr_in v4;
    socklen_t size = sizeof(v6);

    if ((of_peer ? getpeername : getsockname)(fd, (struct sockaddr *)&v6, &size) < 0)
        return (struct endpoint){0};
    memcpy(&v4, &v6, sizeof(v4));
    if (v6.sin6_family == AF_INET)
        return (struct endpoint){AF_INET, v4.sin_port, {v4.sin_addr.s_addr}};
    if (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr))
        return (struct endpoint){AF_INET, v6.sin6_port, {v6.sin6_addr.s6_addr32[3]}};
    struct endpoint endpoint = {AF_INET6, .port = v6.sin6_port};
    memcpy(endpoint.address, &v6.sin6_addr, sizeof(endpoint.address));
    return endpoint;
}

bool peer_is_on_loopback(int fd)
{
    struct endpoint peer = endpoint_of(fd, true);

    if (peer.family == AF_INET)
        return ntohl(peer.address[0]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return memcmp(peer.address, &in6addr_loopback, sizeof(peer.address)) == 0;
}

bool peer_find_user(int fd, uid_t *ret_uid)
{
    AUTO(close) int diag_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct endpoint peer = endpoint_of(fd, true), own = endpoint_of(fd, false);
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof(request), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {peer.family, IPPROTO_TCP, .idiag_states = ~0U,
         .id = {peer.port, own.port, .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } reply;

    memcpy(request.body.id.idiag_src, peer.address, sizeof(peer.address));
    memcpy(request.body.id.idiag_dst, own.address, sizeof(own.address));
    /* With no such connection the kernel gives a listener; a closed socket is said to be root's. */
    if (send(diag_fd, &request, sizeof(request), 0) < 0 ||
        recv(diag_fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
        reply.head.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.body.id.idiag_dport != own.port ||
        !reply.body.idiag_inode)
        return false;
    *ret_uid = reply.body.idiag_uid;
    return true;
}
