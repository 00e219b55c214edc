#include "exporter/probe/gpu.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/probe/offcpu_events.h"

/* An error can end a process before it is read. */
#define REMEMBERED_NS (3 * NS_PER_S)

/* One pod's part in a GPU. */
struct share {
    uint64_t pod, cgroup, memory;
    bool is_on_it;
};

struct shares {
    struct share items[GPU_KNOWN_PROCESSES];
    size_t count;
    bool has_others; /* that are in no run */
};

/* For each pod of a round, the time that its least busy GPU worked. */
struct round {
    struct {
        uint64_t pod, cgroup, fed_ns;
    } pods[GPU_KNOWN_PROCESSES];
    size_t count;
};

static uint64_t cgroup_of(const struct probe *offcpu, uint32_t pid)
{
    struct thread_slots *slots = &((struct offcpu_reader *)offcpu->state)->slots;

    thread_slots_extend(slots);
    for (uint32_t i = 1; i < slots->end; i++)
        if (slots->mapped[i].tid == pid && slots->mapped[i].state != THREAD_GONE)
            return slots->mapped[i].cgroup;
    return 0;
}

/* NULL if too many others are known. */
static struct gpu_user *note_user(struct gpu_reader *reader, const struct probe *offcpu,
                                  const struct gpu_reading *reading, uint32_t pid)
{
    struct gpu_user *user = NULL, *vacant = NULL;

    for (struct gpu_user *each = reader->users; !user && each < reader->users + GPU_KNOWN_PROCESSES;
         each++) {
        if (each->seen_ns + reading->length_ns + REMEMBERED_NS < reading->time_ns)
            vacant = each;
        else if (each->pid == pid && strcmp(each->uuid, reading->uuid) == 0)
            user = each;
    }
    if (!user && (user = vacant)) {
        *user = (struct gpu_user){pid, .cgroup = cgroup_of(offcpu, pid)};
        memcpy(user->uuid, reading->uuid, NV_TEXT_SIZE);
    }
    if (user)
        user->seen_ns = reading->time_ns;
    return user;
}

/* NULL for a process of no run. */
static struct share *share_of(struct shares *shares, const struct probe *offcpu,
                              const struct gpu_user *user)
{
    const struct probe_sink *sink = &offcpu->options->sink;
    uint64_t pod = user && user->cgroup ? sink->locate(sink->context, user->cgroup).pod : 0;

    for (size_t i = 0; i < shares->count; i++)
        if (shares->items[i].pod == pod)
            return &shares->items[i];
    if (!pod)
        return NULL;
    shares->items[shares->count] = (struct share){pod, .cgroup = user->cgroup};
    return &shares->items[shares->count++];
}

static void find_shares(struct gpu_reader *reader, const struct probe *offcpu,
                        const struct gpu_reading *reading, struct shares *shares)
{
    shares->count = shares->has_others = 0;
    for (uint32_t i = 0; i < MIN(reading->process_count, GPU_MAX_PROCESSES); i++) {
        const struct nv_process *process = &reading->processes[i];
        struct share *share =
            share_of(shares, offcpu, note_user(reader, offcpu, reading, process->pid));

        shares->has_others |= !share;
        if (!share)
            continue;
        share->is_on_it = true;
        share->memory += process->memory == UINT64_MAX ? 0 : process->memory;
    }
    for (const struct gpu_user *user = reader->users;
         (reading->xid_count || reading->ecc_errors) && user < reader->users + GPU_KNOWN_PROCESSES;
         user++)
        if (user->seen_ns + reading->length_ns + REMEMBERED_NS >= reading->time_ns &&
            strcmp(user->uuid, reading->uuid) == 0)
            share_of(shares, offcpu, user);
}

static void add_error(const struct gpu_reading *reading, const char *name, const char *key,
                      uint64_t value, struct measures *measures)
{
    struct probe_event event = {name, reading->time_ns, .severity = 1};

    probe_event_set_string(&event, "hw.id", reading->uuid);
    probe_event_set_string(&event, "hw.model", reading->model);
    probe_event_set_int(&event, key, (int64_t)value);
    measures_add_event(measures, &event);
}

static void add_errors(const struct gpu_reading *reading, struct measures *measures)
{
    measures->totals[TOTAL_GPU_XIDS] += reading->xid_count;
    measures->totals[TOTAL_GPU_ECC_ERRORS] += reading->ecc_errors;
    for (uint32_t i = 0; i < reading->xid_count; i++)
        add_error(reading, "runprobe.gpu.xid", "runprobe.gpu.xid", reading->xids[i], measures);
    if (reading->ecc_errors)
        add_error(reading, "runprobe.gpu.ecc", "runprobe.gpu.errors", reading->ecc_errors,
                  measures);
}

/* The use of a GPU that others share is nobody's. Returns the time that it worked. */
static uint64_t add_time(const struct gpu_reading *reading, const struct share *share,
                         bool is_shared, struct measures *measures)
{
    uint64_t ns = reading->length_ns, known_ns = reading->knows_use && !is_shared ? ns : 0;
    uint64_t busy_ns = (uint64_t)(reading->busy * (double)known_ns);
    bool is_hot = reading->reasons & (NV_SOFTWARE_THERMAL | NV_HARDWARE_THERMAL);
    bool is_braked = !is_hot && reading->reasons & (NV_HARDWARE_SLOWDOWN | NV_POWER_BRAKE);
    const uint64_t values[ROW_COLUMNS] = {
        [GPU_TIME] = ns,
        [GPU_BUSY] = busy_ns,
        [GPU_IDLE] = known_ns - busy_ns,
        [GPU_POWER_CAPPED] = reading->reasons & NV_POWER_CAP ? ns : 0,
        [GPU_HOT] = is_hot ? ns : 0,
        [GPU_BRAKED] = is_braked ? ns : 0,
        [GPU_SLOWED] = is_hot || is_braked
                           ? (uint64_t)((1 - reading->speed) * (double)(known_ns ? busy_ns : ns))
                           : 0,
        [GPU_MEMORY_PEAK] = share->memory,
    };

    measures->totals[TOTAL_GPU_BUSY] += busy_ns;
    measures->totals[TOTAL_GPU_IDLE] += values[GPU_IDLE];
    measures->totals[TOTAL_GPU_UNKNOWN] += ns - known_ns;
    measures->totals[TOTAL_GPU_THROTTLED] += values[GPU_HOT] + values[GPU_BRAKED];
    measures_add_row(measures, BREAKDOWN_GPUS, reading->uuid, reading->model, values);
    return busy_ns;
}

static void note_fed(struct round *round, const struct share *share, uint64_t busy_ns)
{
    size_t at = 0;

    while (at < round->count && round->pods[at].pod != share->pod)
        at++;
    if (at < round->count) {
        round->pods[at].fed_ns = MIN(round->pods[at].fed_ns, busy_ns);
    } else if (at < GPU_KNOWN_PROCESSES) {
        round->pods[at].pod = share->pod;
        round->pods[at].cgroup = share->cgroup;
        round->pods[round->count++].fed_ns = busy_ns;
    }
}

static void add_reading(struct gpu_reader *reader, const struct probe *offcpu,
                        const struct gpu_reading *reading, struct round *round)
{
    struct shares shares;
    size_t users;

    find_shares(reader, offcpu, reading, &shares);
    users = shares.has_others;
    for (size_t i = 0; i < shares.count; i++)
        users += shares.items[i].is_on_it;
    for (const struct share *share = shares.items; share < shares.items + shares.count; share++) {
        struct measures *measures = probe_measures(offcpu, share->cgroup);

        if (share->is_on_it)
            note_fed(round, share, add_time(reading, share, users > 1, measures));
        add_errors(reading, measures);
    }
}

void gpu_read(struct gpu_reader *reader, const struct probe *offcpu)
{
    const struct gpu_readings readings = gpu_sampler_take(reader->sampler);
    struct round round;

    round.count = 0;
    if (readings.count && !reader->users)
        reader->users = calloc(GPU_KNOWN_PROCESSES, sizeof(*reader->users));
    for (size_t i = 0; reader->users && i < readings.count; i++) {
        add_reading(reader, offcpu, &readings.items[i], &round);
        if (i + 1 < readings.count && readings.items[i + 1].time_ns == readings.items[i].time_ns)
            continue;
        for (; round.count; round.count--)
            probe_measures(offcpu, round.pods[round.count - 1].cgroup)->totals[TOTAL_GPU_FED] +=
                round.pods[round.count - 1].fed_ns;
    }
    free(readings.items);
}

void gpu_reader_done(struct gpu_reader *reader)
{
    gpu_sampler_stop(reader->sampler);
    free(reader->users);
}
