/* A thread that reads the GPUs each second. Nothing else waits for it. */
#pragma once

#include <stddef.h>

#include "exporter/probe/gpu_devices.h"

/* Whole rounds, oldest first. Free `items`. */
struct gpu_readings {
    struct gpu_reading *items;
    size_t count;
};

struct gpu_sampler;

int gpu_sampler_start(struct gpu_sampler **ret_sampler);
/* A thread that is stuck in NVML is left behind. */
void gpu_sampler_stop(struct gpu_sampler *sampler);
/* While no run needs it, NVML is shut down, so that GPUs can be reset or sliced anew. */
void gpu_sampler_want(struct gpu_sampler *sampler, bool is_wanted);
struct gpu_readings gpu_sampler_take(struct gpu_sampler *sampler);
/* Waits up to `wait_ns` for the first word of NVML. -ENOENT on a host without it. */
int gpu_sampler_check(struct gpu_sampler *sampler, uint64_t wait_ns, struct error *error);
