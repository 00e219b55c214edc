/* The names that pods looked up, by the addresses that they were given. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/shared.h"

enum { MAX_PEER_NAMES = 4096 };

/* Starts as {0}. When it is full, the oldest answer goes. */
struct peer_names {
    struct peer_name *names;
    const volatile __u64 *other_servers; /* the DNS probe's, while it is loaded */
};

/* `reply` is a DNS message, which may be cut short. */
void peer_names_add(struct peer_names *names, uint64_t cgroup, const uint8_t *reply, size_t size);
/* `address` is 16 bytes, with IPv4 mapped into IPv6. "" if the cgroup never looked it up. */
const char *peer_names_find(const struct peer_names *names, uint64_t cgroup, const void *address);
/* Whether the cgroup looks names up at that peer. */
bool peer_names_is_server(const struct peer_names *names, uint64_t cgroup,
                          const struct endpoint *peer);
void peer_names_done(struct peer_names *names);
