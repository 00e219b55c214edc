/* The one reading of http_proxy, https_proxy, all_proxy and no_proxy, for HTTP and gRPC alike. */
#pragma once

#include <stdbool.h>

struct proxy {
    char url[2048]; /* with a scheme; empty for a direct connection */
};

/* `host` is as in a URL, so an IPv6 address has brackets. Loopback is always direct. */
struct proxy proxy_choose(const char *host, bool secure);
