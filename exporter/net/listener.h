/* The listening socket behind --listen. */
#pragma once

#include <netdb.h>

#include "exporter/base/error.h"

struct listener_address {
    char text[NI_MAXHOST + NI_MAXSERV + 4];
};

/* `address` is HOST:PORT, [IPV6]:PORT, or :PORT for every address. Port 0 takes a free one. */
int listener_open(const char *address, struct error *error);
/* The HOST:PORT that is really bound. */
struct listener_address listener_address(int fd);
