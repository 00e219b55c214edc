#include "exporter/base/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool is_ipv6(const char *text, int length)
{
    char copy[INET6_ADDRSTRLEN];
    struct in6_addr address;

    return snprintf(copy, sizeof(copy), "%.*s", length, text) < (int)sizeof(copy) &&
           inet_pton(AF_INET6, copy, &address) == 1;
}

void address_add_brackets(char *out, size_t out_size, const char *text)
{
    const char *scheme_end = strstr(text, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : text;
    const char *end = host + strcspn(host, "/?#");
    const char *login_end = memrchr(host, '@', end - host);

    host = login_end ? login_end + 1 : host;
    const char *colon = memrchr(host, ':', end - host);
    if (colon && isdigit((unsigned char)colon[1]) && is_ipv6(host, (int)(colon - host)))
        snprintf(out, out_size, "%.*s[%.*s]%s", (int)(host - text), text, (int)(colon - host), host,
                 colon);
    else
        snprintf(out, out_size, "%s", text);
}

bool host_is_loopback(const char *host)
{
    struct in_addr address;

    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}
