/* Network addresses as people write them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Copies a URL or a HOST:PORT, and puts brackets around an IPv6 address that stands bare before a
 * port, as Kubernetes makes of `$(NODE_IP):4318`. That takes 2 more bytes.
 */
void address_add_brackets(char *out, size_t out_size, const char *text);
/* `host` is as in a URL. */
bool host_is_loopback(const char *host);
