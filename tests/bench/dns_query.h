/* One lookup, of the server on this network namespace's loopback. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <unistd.h>

static inline int dns_socket(bool serving)
{
    struct sockaddr_in address = {AF_INET, htons(53), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (fd < 0 || (serving ? bind : connect)(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        err(1, "port 53");
    return fd;
}

static inline void dns_ask(int fd, unsigned id)
{
    unsigned char packet[] = "ID\1\0\0\1\0\0\0\0\0\0\7missing\4test\0\0\1\0\1";

    packet[0] = id >> 8;
    packet[1] = id;
    if (write(fd, packet, sizeof(packet) - 1) < 0 || read(fd, packet, sizeof(packet)) < 0)
        err(1, "no answer");
}
