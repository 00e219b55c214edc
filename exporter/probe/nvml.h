/*
 * The part of NVIDIA's management library that is used, which comes with the driver. Its header
 * cannot be shipped, so the tests hold these against it.
 */
#pragma once

#include <stdint.h>

#include "exporter/base/error.h"

enum {
    NV_OK = 0,
    NV_GPU_IS_LOST = 15,
    NV_TEXT_SIZE = 96,
    NV_SM_CLOCK = 1,
    NV_UNCORRECTED = 1,
    NV_SINCE_LOADING = 0,
    NV_XID_EVENTS = 0x8,
    NV_POWER_CAP = 0x4,
    NV_HARDWARE_SLOWDOWN = 0x8,
    NV_SOFTWARE_THERMAL = 0x20,
    NV_HARDWARE_THERMAL = 0x40,
    NV_POWER_BRAKE = 0x80,
};

#define NV_NO_INSTANCE UINT32_MAX

struct nv_use {
    uint32_t gpu, memory; /* in percent */
};

struct nv_process {
    uint32_t pid;
    uint64_t memory; /* UINT64_MAX if it is not known */
    uint32_t instance, compute_instance;
};

struct nv_event {
    void *device;
    uint64_t type, xid;
    uint32_t instance, compute_instance;
};

/* X(name, its symbol, its parameters). Each returns NV_OK or an error. */
#define NVML_FUNCTIONS(X)                                                                          \
    X(start, nvmlInit_v2, void)                                                                    \
    X(stop, nvmlShutdown, void)                                                                    \
    X(count, nvmlDeviceGetCount_v2, uint32_t *)                                                    \
    X(device, nvmlDeviceGetHandleByIndex_v2, uint32_t, void **)                                    \
    X(uuid, nvmlDeviceGetUUID, void *, char *, uint32_t)                                           \
    X(name, nvmlDeviceGetName, void *, char *, uint32_t)                                           \
    X(use, nvmlDeviceGetUtilizationRates, void *, struct nv_use *)                                 \
    X(processes, nvmlDeviceGetComputeRunningProcesses_v3, void *, uint32_t *, struct nv_process *) \
    X(clock, nvmlDeviceGetClockInfo, void *, int, uint32_t *)                                      \
    X(max_clock, nvmlDeviceGetMaxClockInfo, void *, int, uint32_t *)                               \
    X(reasons, nvmlDeviceGetCurrentClocksThrottleReasons, void *, uint64_t *)                      \
    X(ecc_errors, nvmlDeviceGetTotalEccErrors, void *, int, int, uint64_t *)                       \
    X(mig_mode, nvmlDeviceGetMigMode, void *, uint32_t *, uint32_t *)                              \
    X(max_slices, nvmlDeviceGetMaxMigDeviceCount, void *, uint32_t *)                              \
    X(slice, nvmlDeviceGetMigDeviceHandleByIndex, void *, uint32_t, void **)                       \
    X(instance, nvmlDeviceGetGpuInstanceId, void *, uint32_t *)                                    \
    X(new_events, nvmlEventSetCreate, void **)                                                     \
    X(free_events, nvmlEventSetFree, void *)                                                       \
    X(register_events, nvmlDeviceRegisterEvents, void *, uint64_t, void *)                         \
    X(next_event, nvmlEventSetWait_v2, void *, struct nv_event *, uint32_t)

#define NVML_POINTER(name, symbol, ...) int (*(name))(__VA_ARGS__);

struct nvml {
    NVML_FUNCTIONS(NVML_POINTER)
    const char *(*error_text)(int);
};

/* -ENOENT on a host without the library. It is never unloaded. */
int nvml_load(struct nvml *nvml, struct error *error);
