/*
 * Built as libnvidia-ml.so.1, against NVIDIA's header. It tells what the file $STAND_IN_NVML says,
 * a line for each GPU or slice (see tests/support/gpus.py), and hangs while that is empty.
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "exporter/probe/nvml.h"

#define SAME(a, b) _Static_assert((long long)(a) == (long long)(b), #a)
#define SAME_FIELD(ours, field, theirs, their_field)                                               \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field));                             \
    SAME(sizeof(((struct ours *)0)->field), sizeof(((theirs *)0)->their_field));                   \
    SAME(sizeof(struct ours), sizeof(theirs))

SAME(NV_OK, NVML_SUCCESS);
SAME(NV_GPU_IS_LOST, NVML_ERROR_GPU_IS_LOST);
SAME(NV_TEXT_SIZE, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
SAME(NV_TEXT_SIZE, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
SAME(NV_SM_CLOCK, NVML_CLOCK_SM);
SAME(NV_UNCORRECTED, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
SAME(NV_SINCE_LOADING, NVML_VOLATILE_ECC);
SAME(NV_XID_EVENTS, nvmlEventTypeXidCriticalError);
SAME(NV_POWER_CAP, nvmlClocksEventReasonSwPowerCap);
SAME(NV_HARDWARE_SLOWDOWN, nvmlClocksThrottleReasonHwSlowdown);
SAME(NV_SOFTWARE_THERMAL, nvmlClocksEventReasonSwThermalSlowdown);
SAME(NV_HARDWARE_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
SAME(NV_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
SAME_FIELD(nv_use, gpu, nvmlUtilization_t, gpu);
SAME_FIELD(nv_process, pid, nvmlProcessInfo_t, pid);
SAME_FIELD(nv_process, memory, nvmlProcessInfo_t, usedGpuMemory);
SAME_FIELD(nv_event, device, nvmlEventData_t, device); /* NOLINT(bugprone-sizeof-expression) */
SAME_FIELD(nv_event, xid, nvmlEventData_t, eventData);
SAME_FIELD(nv_event, instance, nvmlEventData_t, gpuInstanceId);

enum { MAX_LINES = 32, MAX_PIDS = 2, TOP_CLOCK = 2000, LOST = -1 };

struct nvmlDevice_st {
    char uuid[64];
    int parent, busy; /* the line of a slice's GPU, or -1; in percent, or LOST */
    unsigned reasons, clock, ecc_errors, xid, pids[MAX_PIDS];
    unsigned long long memory;
};

static struct nvmlDevice_st lines[MAX_LINES];
static unsigned told_xids[MAX_LINES];
static int line_count;

static void read_lines(void)
{
    for (line_count = 0; !line_count; usleep(line_count ? 0 : 50000)) {
        FILE *file = fopen(getenv("STAND_IN_NVML") ?: "", "re");

        for (struct nvmlDevice_st *line = lines;
             file && line_count < MAX_LINES &&
             fscanf(file, "%63s %d %d %u %u %u %u %u %u %llu", line->uuid, &line->parent,
                    &line->busy, &line->reasons, &line->clock, &line->ecc_errors, &line->xid,
                    &line->pids[0], &line->pids[1], &line->memory) == 10;
             line++)
            line_count++;
        if (file)
            fclose(file);
    }
}

/* NULL if it has no such child. The GPUs are the children of -1. */
static nvmlDevice_t child_of(long parent, unsigned index)
{
    for (int i = 0; i < line_count; i++)
        if (lines[i].parent == parent && index-- == 0)
            return &lines[i];
    return NULL;
}

/* Only in the host's pid namespace can that be seen. */
static bool has_ended(unsigned pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%u", pid);
    return getpid() != 1 && access(path, F_OK) != 0;
}

static nvmlReturn_t note_state(const char *state)
{
    char path[4096];

    snprintf(path, sizeof(path), "%s.state", getenv("STAND_IN_NVML"));
    FILE *file = fopen(path, "we");
    return file && fputs(state, file) >= 0 && fclose(file) == 0 ? NVML_SUCCESS : NVML_ERROR_UNKNOWN;
}

nvmlReturn_t nvmlInit_v2(void)
{
    read_lines();
    return note_state("open");
}

nvmlReturn_t nvmlShutdown(void)
{
    return note_state("closed");
}

const char *nvmlErrorString(nvmlReturn_t result)
{
    return result == NVML_SUCCESS ? "Success" : "Unknown Error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount)
{
    for (*deviceCount = 0; child_of(-1, *deviceCount);)
        ++*deviceCount;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    return (*device = child_of(-1, index)) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
    snprintf(uuid, length, "%s", device->uuid);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length)
{
    snprintf(name, length, "NVIDIA H100 80GB HBM3%s", device->parent < 0 ? "" : " MIG 3g.40gb");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    read_lines();
    if (device->busy == LOST || device->parent >= 0 || child_of(device - lines, 0))
        return device->busy == LOST ? NVML_ERROR_GPU_IS_LOST : NVML_ERROR_NOT_SUPPORTED;
    *utilization = (nvmlUtilization_t){.gpu = device->busy, .memory = 7};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_t *infos)
{
    if (device->busy == LOST || *infoCount < MAX_PIDS)
        return device->busy == LOST ? NVML_ERROR_GPU_IS_LOST : NVML_ERROR_INSUFFICIENT_SIZE;
    *infoCount = 0;
    for (int i = 0; i < MAX_PIDS; i++)
        if (device->pids[i] && !has_ended(device->pids[i]))
            infos[(*infoCount)++] = (nvmlProcessInfo_t){device->pids[i], device->memory, ~0U, ~0U};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
    *clock = type == NVML_CLOCK_SM ? device->clock : 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
    *clock = device && type == NVML_CLOCK_SM ? TOP_CLOCK : 1;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *clocksThrottleReasons)
{
    *clocksThrottleReasons = device->reasons;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t errorType,
                                         nvmlEccCounterType_t counterType,
                                         unsigned long long *eccCounts)
{
    bool is_asked =
        errorType == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counterType == NVML_VOLATILE_ECC;

    *eccCounts = is_asked ? device->ecc_errors : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *currentMode, unsigned *pendingMode)
{
    *currentMode = *pendingMode =
        child_of(device - lines, 0) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count)
{
    *count = device->parent < 0 ? 7 : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *migDevice)
{
    return (*migDevice = child_of(device - lines, index)) ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id)
{
    *id = device - lines;
    return device->parent < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    *set = (nvmlEventSet_t)told_xids;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
    return set ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t set)
{
    return device && set && eventTypes == nvmlEventTypeXidCriticalError ? NVML_SUCCESS
                                                                        : NVML_ERROR_NOT_SUPPORTED;
}

/* Each change of a line's Xid is one event. */
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeoutms)
{
    read_lines();
    for (int i = 0; set && i < line_count; i++) {
        bool is_slice = lines[i].parent >= 0;

        if (TAKE_OR(told_xids[i], lines[i].xid) == lines[i].xid || !lines[i].xid)
            continue;
        *data =
            (nvmlEventData_t){&lines[is_slice ? lines[i].parent : i], nvmlEventTypeXidCriticalError,
                              lines[i].xid, is_slice ? (unsigned)i : ~0U, ~0U};
        return NVML_SUCCESS;
    }
    usleep(1000 * timeoutms);
    return NVML_ERROR_TIMEOUT;
}
