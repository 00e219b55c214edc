/* Durations in buckets that end at 2^-18, 2^-17, ... 2^6 seconds, and one for the rest. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_BUCKETS = 26, HISTOGRAM_FIRST_EXPONENT = -18 };

enum histogram_kind {
    HISTOGRAM_DNS,
    HISTOGRAM_OFFCPU,
    HISTOGRAM_READ,
    HISTOGRAM_WRITE,
    HISTOGRAM_FLUSH,
    HISTOGRAM_KINDS,
};

static inline const char *histogram_kind_name(enum histogram_kind kind)
{
    static const char *const names[HISTOGRAM_KINDS] = {"dns", "offcpu", "read", "write", "flush"};

    return names[kind];
}

struct histogram {
    enum histogram_kind kind;
    const char *label; /* static: the outcome, the reason or the device's type */
    uint64_t sum_ns;
    uint64_t bytes;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_merge(struct histogram *into, const struct histogram *from)
{
    into->sum_ns += from->sum_ns;
    into->bytes += from->bytes;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}
