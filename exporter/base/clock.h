/* The only reader of the system's clocks. Logic takes its time as an argument. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

uint64_t clock_monotonic_ns(void);
/* How far a time namespace sets that clock ahead of bpf_ktime_get_ns(). */
int64_t clock_namespace_offset_ns(void);
/* Since the Unix epoch. It can step. */
uint64_t clock_wall_ns(void);
uint64_t clock_thread_cpu_ns(void);

/* A time from a probe, on this process's monotonic clock. */
static inline uint64_t clock_from_kernel_ns(uint64_t kernel_ns)
{
    return kernel_ns + clock_namespace_offset_ns();
}

static inline double seconds_of(uint64_t ns)
{
    return (double)ns / (double)NS_PER_S;
}

/* 0 for what is not a duration. */
static inline uint64_t ns_of(double seconds)
{
    return seconds > 0 && seconds < 1.8e10 ? (uint64_t)(seconds * (double)NS_PER_S + 0.5) : 0;
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}
