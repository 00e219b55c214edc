#include "exporter/probe/offcpu_events.h"

#include "exporter/base/text.h"
#include "exporter/probe/user_stack.h"

const enum reason reason_of_wait[WAIT_REASONS] = {
    [WAIT_RUNQUEUE] = REASON_RUNQUEUE,   [WAIT_SLEEP] = REASON_SLEEP,
    [WAIT_DISK] = REASON_DISK,           [WAIT_BLOCKED] = REASON_BLOCKED,
    [WAIT_THROTTLED] = REASON_THROTTLED, [WAIT_REMOTE_FS] = REASON_REMOTE_FS,
    [WAIT_MEMORY] = REASON_MEMORY,
};

const char *const remote_fs_names[FS_COUNT] = {
    "",     "fuse",   "nfs",    "ceph",  "smb", "9p",       "lustre",
    "gpfs", "beegfs", "wekafs", "panfs", "afs", "orangefs", "network",
};

static const struct {
    const char *name;
    enum total total;
} neighbor_kinds[] = {
    [NEIGHBOR_OWN_RUN] = {"own", TOTAL_RUNQUEUE_OWN},
    [NEIGHBOR_WORKLOAD] = {"workload", TOTAL_RUNQUEUE_WORKLOADS},
    [NEIGHBOR_SYSTEM] = {"system", TOTAL_RUNQUEUE_SYSTEM},
};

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

void offcpu_on_holder(struct probe *probe, const struct party_key *key,
                      const struct party_total *party, struct measures *measures)
{
    struct neighbor neighbor = describe(probe, key->cgroup, key->other[0], party->label);

    measures->totals[neighbor_kinds[neighbor.kind].total] += party->amount;
    if (neighbor.kind != NEIGHBOR_OWN_RUN)
        measures_add_row(measures, BREAKDOWN_NEIGHBORS, neighbor.name,
                         neighbor_kinds[neighbor.kind].name,
                         (uint64_t[ROW_COLUMNS]){party->amount});
}

static void set_holder(const struct probe *probe, const struct wait_event *wait,
                       struct probe_event *event)
{
    struct neighbor neighbor = {.kind = NEIGHBOR_SYSTEM};

    if (wait->holder == HOLDER_KERNEL)
        text_clean(neighbor.name, sizeof(neighbor.name), wait->holder_comm, COMM_SIZE);
    else
        neighbor = describe(probe, wait->header.cgroup, wait->holder_cgroup, wait->holder_comm);
    probe_event_set_string(event, "runprobe.holder.kind", neighbor_kinds[neighbor.kind].name);
    probe_event_set_string(event, "runprobe.holder.name", neighbor.name);
}

void offcpu_add_event(struct probe *probe, const struct wait_event *wait, bool still_waiting,
                      struct probe_event *event, struct measures *measures)
{
    static const char *const names[STALL_COUNT] = {
        "runprobe.offcpu.runqueue",  "runprobe.offcpu.throttled", "runprobe.offcpu.disk",
        "runprobe.offcpu.remote_fs", "runprobe.offcpu.memory",    "runprobe.offcpu.blocked",
    };
    enum reason reason = reason_of_wait[wait->reason];
    struct offcpu_reader *reader = probe->state;
    char thread[COMM_SIZE + 1], stack[STACK_TEXT_SIZE];
    bool stuck = event->duration_ns >= probe->options->stuck_ns;

    event->name = stuck ? "runprobe.offcpu.stuck" : names[reason];
    if (event_list_wants(&measures->events, event)) {
        text_clean(thread, sizeof(thread), wait->comm, COMM_SIZE);
        probe_event_set_string(event, "runprobe.offcpu.reason", reason_names[reason]);
        probe_event_set_string(event, "thread.name", thread);
        probe_event_set_int(event, "thread.id", wait->tid);
        probe_event_set_int(event, "process.pid", wait->pid);
        probe_event_set_string(event, "system.filesystem.type", remote_fs_names[wait->fs]);
        if (stuck)
            probe_event_set_bool(event, "runprobe.offcpu.still_waiting", still_waiting);
        if (wait->holder != HOLDER_NONE)
            set_holder(probe, wait, event);
        kernel_stack_text(&reader->kernel_stacks, wait->frames, stack, sizeof(stack));
        probe_event_set_string(event, "runprobe.stack.kernel", stack);
        if (wait->user.frames[0] && user_stack_submit(event, wait))
            return;
    }
    measures_add_event(measures, event);
}

void offcpu_add_named_events(struct probe *probe, bool last)
{
    struct probe_event event;
    uint64_t cgroup;

    while (user_stack_collect(last, &event, &cgroup))
        measures_add_event(probe_measures(probe, cgroup), &event);
}
