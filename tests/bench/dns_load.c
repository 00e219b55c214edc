/* With no argument, answers every query with NXDOMAIN. With COUNT RATE, asks that many. */
#include <stdio.h>
#include <stdlib.h>

#include "exporter/base/clock.h"
#include "tests/bench/dns_query.h"

static void serve(void)
{
    int fd = dns_socket(true);

    puts("listening");
    fflush(stdout);
    for (;;) {
        unsigned char packet[512];
        struct sockaddr client;
        socklen_t client_size = sizeof(client);
        ssize_t size = recvfrom(fd, packet, sizeof(packet), 0, &client, &client_size);

        if (size < 4)
            continue;
        packet[2] |= 0x80;
        packet[3] = 3;
        sendto(fd, packet, size, 0, &client, client_size);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        serve();
    uint64_t count = strtoul(argv[1], NULL, 10), gap_ns = NS_PER_S / strtoul(argv[2], NULL, 10);
    uint64_t began_ns = clock_monotonic_ns();
    int fd = dns_socket(false);

    for (uint64_t i = 0; i < count; i++) {
        while (clock_monotonic_ns() < began_ns + i * gap_ns)
            usleep(500);
        dns_ask(fd, i);
    }
    printf("%.0f\n", (double)count * NS_PER_S / (double)(clock_monotonic_ns() - began_ns));
    return 0;
}
