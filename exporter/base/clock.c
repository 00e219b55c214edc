#include "exporter/base/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "exporter/base/cleanup.h"

static int64_t namespace_offset_ns;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* A kernel without time namespaces has no such file. */
static void read_namespace_offset(void)
{
    AUTO(fclose) FILE *file = fopen("/proc/self/timens_offsets", "re");
    int64_t seconds, ns;

    if (file && fscanf(file, "%*s %" SCNd64 " %" SCNd64, &seconds, &ns) == 2)
        namespace_offset_ns = seconds * (int64_t)NS_PER_S + ns;
}

int64_t clock_namespace_offset_ns(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_namespace_offset);
    return namespace_offset_ns;
}

uint64_t clock_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

uint64_t clock_thread_cpu_ns(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}
