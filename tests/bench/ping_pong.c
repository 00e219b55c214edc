/* Two processes on one CPU pass a byte back and forth. Prints the round trips made a second. */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exporter/base/clock.h"

enum { TRIPS_PER_CLOCK_READING = 1000 };

int main(int argc, char **argv)
{
    int there[2], back[2];
    cpu_set_t cpus = {0};
    char byte = 0;

    if (argc != 3)
        errx(2, "usage: ping_pong CPU SECONDS");
    CPU_SET(strtol(argv[1], NULL, 10), &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0 || pipe(there) < 0 || pipe(back) < 0)
        err(1, "cannot start");
    if (fork() == 0) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
            ;
        return 0;
    }
    double began = (double)clock_monotonic_ns(), seconds = 0, trips = 0;
    while (seconds < strtod(argv[2], NULL)) {
        for (int i = 0; i < TRIPS_PER_CLOCK_READING; i++)
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                err(1, "the pipe broke");
        trips += TRIPS_PER_CLOCK_READING;
        seconds = ((double)clock_monotonic_ns() - began) / NS_PER_S;
    }
    close(there[1]);
    wait(NULL);
    printf("%.0f\n", trips / seconds);
    return 0;
}
