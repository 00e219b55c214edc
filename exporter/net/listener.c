#include "exporter/net/listener.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

DEFINE_AUTO(struct addrinfo *, freeaddrinfo)

/* Splits in place. The host is empty for every address. */
static bool split_address(char *text, const char **ret_host, const char **ret_port)
{
    char *colon = strrchr(text, ':'), *end = NULL;

    if (!colon || colon[1] < '0' || colon[1] > '9' || strtoul(colon + 1, &end, 10) > 65535 || *end)
        return false;
    *colon = '\0';
    bool bracketed = text[0] == '[' && colon[-1] == ']';
    if (bracketed)
        colon[-1] = '\0';
    *ret_host = text + bracketed;
    *ret_port = colon + 1;
    return bracketed ? text[1] : !strpbrk(text, ":[]");
}

static int listen_at(const struct addrinfo *address)
{
    AUTO(close) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int listen_on_host(const char *host, const char *port)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    AUTO(freeaddrinfo) struct addrinfo *found = NULL;
    int fd = -EADDRNOTAVAIL;

    if (getaddrinfo(host, port, &hints, &found) != 0)
        return fd;
    for (const struct addrinfo *at = found; at && fd < 0 && fd != -EADDRINUSE; at = at->ai_next)
        fd = listen_at(at);
    return fd;
}

int listener_open(const char *address, struct error *error)
{
    AUTO(free) char *text = strdup(address);
    const char *host, *port;

    if (!text)
        return error_no_memory(error);
    if (!split_address(text, &host, &port))
        return error_set(
            error, -EINVAL,
            "cannot listen on \"%s\": give --listen as HOST:PORT, [IPV6]:PORT or :PORT", address);
    int fd = listen_on_host(host[0] ? host : "::", port);
    if (!host[0] && fd < 0 && fd != -EADDRINUSE) /* a host without IPv6 */
        fd = listen_on_host("0.0.0.0", port);
    if (fd < 0)
        return error_set(error, fd, "cannot listen on %s: %s; give --listen another address",
                         address, strerror(-fd));
    return fd;
}

struct listener_address listener_address(int fd)
{
    struct listener_address address;
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    if (getsockname(fd, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(address.text, sizeof(address.text), strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             port);
    return address;
}
