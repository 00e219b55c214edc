/* A workload's use of a rationed resource between two looks. */
#pragma once

#include "exporter/balancer/state.h"

struct usage {
    bool busy;
    uint64_t wait_ns; /* the mean of a request or a packet; for memory, LOST_PAGES_WAIT_NS or 0 */
    double used;      /* in the unit of a ration */
    char device[DEVICE_NUMBER_SIZE];
};

/* Longer than any target. */
#define LOST_PAGES_WAIT_NS (60 * NS_PER_S)

/*
 * Of disks, only `device` counts, or with "" the one that had most requests. A look that follows no
 * recent one gives nothing.
 */
struct usage usage_look(struct balancer *balancer, struct workload *workload,
                        enum resource resource, const char *device, uint64_t now_ns);
