#include "exporter/probe/gpu_sampler.h"

#include <pthread.h>

#include "exporter/base/clock.h"

#define INTERVAL_NS NS_PER_S
#define RETRY_NS (30 * NS_PER_S)
#define STALL_NS (5 * NS_PER_S)
#define STOP_PATIENCE_NS (300 * NS_PER_MS)

enum { MAX_WAITING_READINGS = 512 };

struct gpu_sampler {
    pthread_t thread;
    struct nvml nvml;
    struct gpu_devices devices;

    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t changed;
    bool is_wanted, is_stopping, has_tried;
    uint64_t busy_since_ns; /* 0 between calls */
    int result;
    struct error error;
    struct gpu_readings readings;
};

/* False once the time is up. */
static bool wait_until(struct gpu_sampler *sampler, uint64_t deadline_ns)
{
    const struct timespec deadline = timespec_of(deadline_ns);

    return pthread_cond_clockwait(&sampler->changed, &sampler->lock, CLOCK_MONOTONIC, &deadline) ==
           0;
}

static void add_reading(void *context, const struct gpu_reading *reading)
{
    struct gpu_readings *readings = context;
    struct gpu_reading *items =
        readings->count < MAX_WAITING_READINGS
            ? reallocarray(readings->items, readings->count + 1, sizeof(*items))
            : NULL;

    if (!items)
        return;
    items[readings->count++] = *reading;
    readings->items = items;
}

/* Without the lock. The first round opens NVML also when no run wants it, to see that it works. */
static int sample(struct gpu_sampler *sampler, bool is_wanted, struct gpu_readings *round,
                  struct error *error)
{
    struct gpu_devices *devices = &sampler->devices;
    int result = 0;

    if (devices->nvml && is_wanted)
        gpu_devices_read(devices, add_reading, round);
    else if (!devices->nvml)
        result =
            nvml_load(&sampler->nvml, error) ?: gpu_devices_open(devices, &sampler->nvml, error);
    if (devices->nvml && !is_wanted)
        gpu_devices_close(devices);
    return result;
}

static void *run(void *context)
{
    struct gpu_sampler *sampler = context;
    uint64_t last_ns = clock_monotonic_ns();

    pthread_mutex_lock(&sampler->lock);
    while (!sampler->is_stopping || sampler->devices.nvml) {
        bool is_wanted = sampler->is_wanted && !sampler->is_stopping;
        struct gpu_readings round = {0};
        struct error error = {""};

        sampler->busy_since_ns = clock_monotonic_ns();
        pthread_mutex_unlock(&sampler->lock);
        int result = sample(sampler, is_wanted, &round, &error);
        uint64_t now_ns = clock_monotonic_ns();
        pthread_mutex_lock(&sampler->lock);
        for (struct gpu_reading *reading = round.items; reading < round.items + round.count;
             reading++) {
            reading->time_ns = now_ns;
            reading->length_ns = now_ns - last_ns;
            reading->knows_use &= reading->length_ns < STALL_NS;
            add_reading(&sampler->readings, reading);
        }
        free(round.items);
        last_ns = now_ns;
        sampler->busy_since_ns = 0;
        sampler->has_tried = true;
        sampler->result = result;
        sampler->error = error;
        pthread_cond_broadcast(&sampler->changed);
        while (!sampler->is_stopping && (result < 0 || sampler->devices.nvml) &&
               wait_until(sampler, now_ns + (result < 0 ? RETRY_NS : INTERVAL_NS)))
            continue;
        while (!sampler->is_stopping && !sampler->is_wanted && !sampler->devices.nvml)
            pthread_cond_wait(&sampler->changed, &sampler->lock);
    }
    pthread_mutex_unlock(&sampler->lock);
    return NULL;
}

int gpu_sampler_start(struct gpu_sampler **ret_sampler)
{
    AUTO(free) struct gpu_sampler *sampler = calloc(1, sizeof(*sampler));

    if (!sampler)
        return -ENOMEM;
    pthread_mutex_init(&sampler->lock, NULL);
    pthread_cond_init(&sampler->changed, NULL);
    int result = -pthread_create(&sampler->thread, NULL, run, sampler);
    if (result == 0)
        *ret_sampler = TAKE(sampler);
    return result;
}

void gpu_sampler_stop(struct gpu_sampler *sampler)
{
    const struct timespec deadline = timespec_of(clock_wall_ns() + STOP_PATIENCE_NS);

    if (!sampler)
        return;
    pthread_mutex_lock(&sampler->lock);
    sampler->is_stopping = true;
    pthread_cond_broadcast(&sampler->changed);
    pthread_mutex_unlock(&sampler->lock);
    if (pthread_timedjoin_np(sampler->thread, NULL, &deadline) != 0)
        return;
    free(sampler->readings.items);
    free(sampler);
}

void gpu_sampler_want(struct gpu_sampler *sampler, bool is_wanted)
{
    pthread_mutex_lock(&sampler->lock);
    if (TAKE_OR(sampler->is_wanted, is_wanted) != is_wanted)
        pthread_cond_broadcast(&sampler->changed);
    pthread_mutex_unlock(&sampler->lock);
}

struct gpu_readings gpu_sampler_take(struct gpu_sampler *sampler)
{
    pthread_mutex_lock(&sampler->lock);
    struct gpu_readings readings = TAKE_OR(sampler->readings, (struct gpu_readings){0});
    pthread_mutex_unlock(&sampler->lock);
    return readings;
}

int gpu_sampler_check(struct gpu_sampler *sampler, uint64_t wait_ns, struct error *error)
{
    uint64_t now_ns = clock_monotonic_ns();

    pthread_mutex_lock(&sampler->lock);
    while (wait_ns && !sampler->has_tried && wait_until(sampler, now_ns + wait_ns))
        continue;
    int result = sampler->result;
    *error = sampler->error;
    if (!sampler->has_tried ||
        (sampler->busy_since_ns && sampler->busy_since_ns + STALL_NS < now_ns))
        result = error_set(error, -ETIMEDOUT, "NVML does not answer; see the node's kernel log");
    pthread_mutex_unlock(&sampler->lock);
    return result;
}
