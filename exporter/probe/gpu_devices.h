/* Reads each GPU and MIG slice through NVML. Any call can hang, so only the sampler makes them. */
#pragma once

#include <stdbool.h>

#include "exporter/probe/nvml.h"

enum { GPU_MAX_DEVICES = 64, GPU_MAX_PROCESSES = 128, GPU_MAX_XIDS = 4 };

/* One GPU or slice, since its last reading. */
struct gpu_reading {
    char uuid[NV_TEXT_SIZE], model[NV_TEXT_SIZE];
    uint64_t time_ns, length_ns; /* the same for all of one round */
    bool knows_use;
    double busy, speed; /* shares: of the time, and of its top clock */
    uint64_t reasons;
    uint64_t ecc_errors;
    uint32_t xids[GPU_MAX_XIDS], xid_count;
    struct nv_process processes[GPU_MAX_PROCESSES];
    uint32_t process_count;
};

struct gpu_devices {
    const struct nvml *nvml;
    void *events; /* NULL if there can be none */
    struct gpu_device {
        void *handle;
        char uuid[NV_TEXT_SIZE], model[NV_TEXT_SIZE];
        uint32_t max_clock;
        uint64_t ecc_errors;
        bool is_lost;
    } each[GPU_MAX_DEVICES];
    uint32_t count;
};

int gpu_devices_open(struct gpu_devices *devices, const struct nvml *nvml, struct error *error);
/* The times are left to the caller. */
void gpu_devices_read(struct gpu_devices *devices,
                      void (*on_reading)(void *context, const struct gpu_reading *reading),
                      void *context);
void gpu_devices_close(struct gpu_devices *devices);
