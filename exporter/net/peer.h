/* Who is at the other end of a TCP connection. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool peer_is_on_loopback(int fd);
/* The owner of its socket, as the kernel knows it. False unless that is open, and on this host. */
bool peer_find_user(int fd, uid_t *ret_uid);
