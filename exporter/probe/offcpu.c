#include "exporter/base/text.h"
#include "exporter/probe/offcpu_reader.h"
#include "exporter/probe/tallies.h"

#include "bpf/offcpu.skel.h"

enum { STACK_TEXT_SIZE = 768 };

const enum reason reason_of_wait[WAIT_REASONS] = {
    [WAIT_RUNQUEUE] = REASON_RUNQUEUE,   [WAIT_SLEEP] = REASON_SLEEP,
    [WAIT_DISK] = REASON_DISK,           [WAIT_BLOCKED] = REASON_BLOCKED,
    [WAIT_THROTTLED] = REASON_THROTTLED, [WAIT_REMOTE_FS] = REASON_REMOTE_FS,
    [WAIT_MEMORY] = REASON_MEMORY,
};

const char *const remote_fs_names[FS_COUNT] = {
    "", "fuse", "nfs", "ceph", "smb", "9p", "lustre", "gpfs", "beegfs",
};

static const struct {
    const char *name;
    enum total total;
} neighbor_kinds[] = {
    [NEIGHBOR_OWN_RUN] = {"own", TOTAL_RUNQUEUE_OWN},
    [NEIGHBOR_WORKLOAD] = {"workload", TOTAL_RUNQUEUE_WORKLOADS},
    [NEIGHBOR_SYSTEM] = {"system", TOTAL_RUNQUEUE_SYSTEM},
};

static int open_offcpu(struct probe *probe, const struct btf *btf)
{
    struct offcpu_bpf *skeleton = LOADER_OPEN(&probe->loader, offcpu);
    uint32_t threads = probe->options->max_threads;

    if (!skeleton)
        return -ENOMEM;
    skeleton->rodata->offcpu_config = (struct offcpu_config){
        .has_prev_state = kernel_tracepoint_arguments(btf, "sched_switch") >= 4,
        .user_stacks = probe->options->user_stacks,
    };
    loader_size_map(&probe->loader, "slots", threads + 1);
    loader_size_map(&probe->loader, "slot_of_task", threads);
    loader_size_map(&probe->loader, "free_slots", threads);
    loader_size_map(&probe->loader, "user_stacks", probe->options->user_stacks ? threads : 1);
    return 0;
}

static int prepare(struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    struct offcpu_reader *reader = probe->state = calloc(1, sizeof(*reader));

    if (!reader)
        return -ENOMEM;
    reader->kernel_stacks.skeleton = skeleton;
    return thread_slots_open(&reader->slots, bpf_map__fd(skeleton->maps.slots),
                             bpf_map__fd(skeleton->maps.free_slots),
                             bpf_map__max_entries(skeleton->maps.slots))
               ?: offcpu_threads_open(reader);
}

static void close_offcpu(struct probe *probe)
{
    struct offcpu_reader *reader = probe->state;

    thread_slots_done(&reader->slots);
    kernel_stacks_done(&reader->kernel_stacks);
    free(reader->records);
    free(reader);
}

/* Slots of threads that are gone are free again only once they have been read. */
static bool tick(struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    const struct offcpu_reader *reader = probe->state;

    return skeleton->bss->slots_retired > reader->slots_released + reader->slots.capacity / 16;
}

/* The time of these waits comes from the threads' slots. */
static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    (void)probe;
    tally_add_histogram(
        growth,
        (struct histogram){HISTOGRAM_OFFCPU, .label = reason_names[reason_of_wait[key->kind]]},
        measures);
    if (key->detail != FS_NONE)
        measures_add_row(measures, BREAKDOWN_FILESYSTEMS, remote_fs_names[key->detail], NULL,
                         (uint64_t[ROW_COLUMNS]){growth->values[0]});
}

static struct neighbor describe(const struct probe *probe, uint64_t cgroup, uint64_t holder,
                                const char raw_comm[COMM_SIZE])
{
    const struct probe_sink *sink = &probe->options->sink;
    struct neighbor neighbor;
    char comm[COMM_SIZE + 1];

    text_clean(comm, sizeof(comm), raw_comm, COMM_SIZE);
    sink->describe_holder(sink->context, cgroup, holder, comm, &neighbor);
    return neighbor;
}

static void on_sighting(struct probe *probe, const struct sighting_key *key,
                        const struct sighting *sighting, struct measures *measures)
{
    struct neighbor neighbor = describe(probe, key->cgroup, key->other[0], sighting->label);

    measures->totals[neighbor_kinds[neighbor.kind].total] += sighting->amount;
    if (neighbor.kind != NEIGHBOR_OWN_RUN)
        measures_add_row(measures, BREAKDOWN_NEIGHBORS, neighbor.name,
                         neighbor_kinds[neighbor.kind].name,
                         (uint64_t[ROW_COLUMNS]){sighting->amount});
}

static void set_holder(const struct probe *probe, const struct wait_event *wait,
                       struct event *event)
{
    struct neighbor neighbor = {.kind = NEIGHBOR_SYSTEM};

    if (wait->holder == HOLDER_KERNEL)
        text_clean(neighbor.name, sizeof(neighbor.name), wait->holder_comm, COMM_SIZE);
    else
        neighbor = describe(probe, wait->header.cgroup, wait->holder_cgroup, wait->holder_comm);
    event_set_string(event, "runprobe.holder.kind", neighbor_kinds[neighbor.kind].name);
    event_set_string(event, "runprobe.holder.name", neighbor.name);
}

static void set_stacks(struct offcpu_reader *reader, const struct wait_event *wait,
                       struct event *event)
{
    char text[STACK_TEXT_SIZE];

    kernel_stack_text(&reader->kernel_stacks, wait->frames, text, sizeof(text));
    event_set_string(event, "runprobe.stack.kernel", text);
    if (!wait->user.frames[0])
        return;
    user_stack_text(&reader->user_stacks, (int)wait->pid, &wait->user, text, sizeof(text));
    event_set_string(event, "runprobe.stack.user", text);
}

void offcpu_add_event(struct probe *probe, const struct wait_event *wait, bool still_waiting,
                      struct event *event, struct measures *measures)
{
    static const char *const names[STALL_COUNT] = {
        "runprobe.offcpu.runqueue",  "runprobe.offcpu.throttled", "runprobe.offcpu.disk",
        "runprobe.offcpu.remote_fs", "runprobe.offcpu.memory",    "runprobe.offcpu.blocked",
    };
    enum reason reason = reason_of_wait[wait->reason];
    char thread[COMM_SIZE + 1];
    bool stuck = event->duration_ns >= probe->options->stuck_ns;

    event->name = stuck ? "runprobe.offcpu.stuck" : names[reason];
    if (event_list_wants(&measures->events, event)) {
        text_clean(thread, sizeof(thread), wait->comm, COMM_SIZE);
        event_set_string(event, "runprobe.offcpu.reason", reason_names[reason]);
        event_set_string(event, "thread.name", thread);
        event_set_int(event, "thread.id", wait->tid);
        event_set_int(event, "process.pid", wait->pid);
        event_set_string(event, "system.filesystem.type", remote_fs_names[wait->fs]);
        if (stuck)
            event_set_bool(event, "runprobe.offcpu.still_waiting", still_waiting);
        if (wait->holder != HOLDER_NONE)
            set_holder(probe, wait, event);
        set_stacks(probe->state, wait, event);
    }
    measures_add_event(measures, event);
}

static void on_event(struct probe *probe, const void *record, struct event *event,
                     struct measures *measures)
{
    offcpu_add_event(probe, record, false, event, measures);
}

const struct probe_type offcpu_probe = {
    .needs =
        (const struct kernel_need[]){
            {"task_struct", "__state", FIX_NEWER_KERNEL},
            {"sched_info", "last_queued", "use a kernel built with CONFIG_TASK_DELAY_ACCT=y"},
            {"cfs_rq", "rq", "use a kernel built with CONFIG_FAIR_GROUP_SCHED=y"},
            {"cfs_rq", "throttled_clock_pelt_time",
             "use an up-to-date kernel built with CONFIG_CFS_BANDWIDTH=y"},
            {0},
        },
    .ring_size = 256 * 1024,
    .tallies_a_cgroup = 2,
    .sightings_a_cgroup = 2,
    .event_size = sizeof(struct wait_event),
    .open = open_offcpu,
    .on_tally = on_tally,
    .on_event = on_event,
    .on_sighting = on_sighting,
    .prepare = prepare,
    .tick = tick,
    .read = offcpu_threads_read,
    .close = close_offcpu,
};
