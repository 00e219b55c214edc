/* The counters of cgroup v2 that show who waits for a disk or for memory, and who uses it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DEVICE_NUMBER_SIZE = 16, GAUGE_MAX_DEVICES = 32 };

struct device_use {
    char number[DEVICE_NUMBER_SIZE]; /* "259:0" */
    uint64_t requests, bytes;
};

struct io_gauge {
    uint64_t stalled_us;
    struct device_use devices[GAUGE_MAX_DEVICES];
    size_t count;
};

struct memory_gauge {
    uint64_t refaults, steals, own_limit_hits;
    uint64_t bytes, cache_bytes;
};

/* `path` is a cgroup's directory. What cannot be read is 0. */
void gauge_read_io(const char *path, struct io_gauge *ret_gauge);
void gauge_read_memory(const char *path, struct memory_gauge *ret_gauge);
/* What a device's counters have grown by. */
struct device_use gauge_device_growth(const struct io_gauge *before, const struct io_gauge *after,
                                      const char *number);

static inline uint64_t growth(uint64_t before, uint64_t after)
{
    return after > before ? after - before : 0;
}
