/* Addresses as the probes hold them: 16 bytes, with IPv4 mapped into IPv6. */
#pragma once

#include <arpa/inet.h>
#include <string.h>

static inline const char *address_text(const void *bytes, char text[INET6_ADDRSTRLEN])
{
    struct in6_addr address;

    memcpy(&address, bytes, sizeof(address));
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return inet_ntop(AF_INET, &address.s6_addr[12], text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, &address, text, INET6_ADDRSTRLEN);
}
