#include "exporter/probe/gpu_devices.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_EVENTS = 32,
    MAX_SLICES = 16,
    XID_CLEAN_UP = 45, /* of a process that was killed */
    XID_OFF_THE_BUS = 79,
};

struct round {
    struct gpu_devices *devices;
    struct nv_event events[MAX_EVENTS];
    size_t event_count;
    void (*on_reading)(void *context, const struct gpu_reading *reading);
    void *context;
};

int gpu_devices_open(struct gpu_devices *devices, const struct nvml *nvml, struct error *error)
{
    int result = nvml->start();
    uint32_t count = 0;

    if (result != NV_OK)
        return error_set(error, -EIO, "NVML did not start: %s", nvml->error_text(result));
    *devices = (struct gpu_devices){.nvml = nvml};
    if (nvml->new_events(&devices->events) != NV_OK)
        devices->events = NULL;
    nvml->count(&count);
    for (uint32_t i = 0; i < MIN(count, GPU_MAX_DEVICES); i++) {
        struct gpu_device device = {0};

        if (nvml->device(i, &device.handle) != NV_OK ||
            nvml->uuid(device.handle, device.uuid, NV_TEXT_SIZE) != NV_OK)
            continue;
        nvml->name(device.handle, device.model, NV_TEXT_SIZE);
        nvml->max_clock(device.handle, NV_SM_CLOCK, &device.max_clock);
        nvml->ecc_errors(device.handle, NV_UNCORRECTED, NV_SINCE_LOADING, &device.ecc_errors);
        if (devices->events)
            nvml->register_events(device.handle, NV_XID_EVENTS, devices->events);
        devices->each[devices->count++] = device;
    }
    if (devices->count)
        return 0;
    gpu_devices_close(devices);
    return error_set(error, -ENODEV, "NVML shows no GPU");
}

void gpu_devices_close(struct gpu_devices *devices)
{
    if (devices->events)
        devices->nvml->free_events(devices->events);
    devices->nvml->stop();
    devices->nvml = NULL;
}

static void add_xid(struct gpu_reading *reading, uint64_t xid)
{
    if (xid != XID_CLEAN_UP && reading->xid_count < GPU_MAX_XIDS)
        reading->xids[reading->xid_count++] = (uint32_t)xid;
}

/* An error that no slice caused is every slice's. */
static void finish(const struct round *round, const struct gpu_device *device, void *handle,
                   uint32_t instance, struct gpu_reading reading)
{
    for (const struct nv_event *event = round->events; event < round->events + round->event_count;
         event++)
        if (event->device == device->handle &&
            (event->instance == instance || event->instance == NV_NO_INSTANCE ||
             instance == NV_NO_INSTANCE))
            add_xid(&reading, event->xid);
    reading.process_count = GPU_MAX_PROCESSES;
    if (round->devices->nvml->processes(handle, &reading.process_count, reading.processes) != NV_OK)
        reading.process_count = 0;
    round->on_reading(round->context, &reading);
}

static void read_slices(const struct round *round, const struct gpu_device *device,
                        struct gpu_reading *whole)
{
    const struct nvml *nvml = round->devices->nvml;
    uint32_t count = 0, instance;
    void *slice;

    nvml->max_slices(device->handle, &count);
    for (uint32_t i = 0; i < MIN(count, MAX_SLICES); i++)
        if (nvml->slice(device->handle, i, &slice) == NV_OK &&
            nvml->instance(slice, &instance) == NV_OK &&
            nvml->uuid(slice, whole->uuid, NV_TEXT_SIZE) == NV_OK &&
            nvml->name(slice, whole->model, NV_TEXT_SIZE) == NV_OK)
            finish(round, device, slice, instance, *whole);
}

static void read_device(const struct round *round, struct gpu_device *device)
{
    const struct nvml *nvml = round->devices->nvml;
    struct gpu_reading reading = {.speed = 1};
    uint32_t clock, is_sliced = 0, will_be_sliced;
    uint64_t ecc_errors;
    struct nv_use use = {0};
    int result = nvml->use(device->handle, &use);

    memcpy(reading.uuid, device->uuid, NV_TEXT_SIZE);
    memcpy(reading.model, device->model, NV_TEXT_SIZE);
    reading.knows_use = result == NV_OK;
    reading.busy = fmin(use.gpu / 100.0, 1);
    /* The event itself may never come from a GPU that is gone. */
    if (result == NV_GPU_IS_LOST && !TAKE_OR(device->is_lost, true))
        add_xid(&reading, XID_OFF_THE_BUS);
    if (nvml->reasons(device->handle, &reading.reasons) == NV_OK && reading.reasons &&
        device->max_clock && nvml->clock(device->handle, NV_SM_CLOCK, &clock) == NV_OK)
        reading.speed = fmin((double)clock / device->max_clock, 1);
    if (nvml->ecc_errors(device->handle, NV_UNCORRECTED, NV_SINCE_LOADING, &ecc_errors) == NV_OK)
        reading.ecc_errors = ecc_errors - MIN(device->ecc_errors, ecc_errors);
    device->ecc_errors += reading.ecc_errors;
    if (nvml->mig_mode(device->handle, &is_sliced, &will_be_sliced) == NV_OK && is_sliced)
        read_slices(round, device, &reading);
    else
        finish(round, device, device->handle, NV_NO_INSTANCE, reading);
}

void gpu_devices_read(struct gpu_devices *devices,
                      void (*on_reading)(void *context, const struct gpu_reading *reading),
                      void *context)
{
    struct round round = {devices, .on_reading = on_reading, .context = context};

    while (devices->events && round.event_count < MAX_EVENTS &&
           devices->nvml->next_event(devices->events, &round.events[round.event_count], 0) == NV_OK)
        round.event_count++;
    for (uint32_t i = 0; i < devices->count; i++)
        read_device(&round, &devices->each[i]);
}
