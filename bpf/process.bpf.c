/*
 * Programs that start, processes that end badly, and OOM kills. Only the kernel's 15-byte name of a
 * program is read, never its arguments.
 */
#include "bpf/process.h"
#include "bpf/tally.bpf.h"

/* The last threads of a process can each find that no other lives. The first one here reports. */
BPF_TABLE(reported, BPF_MAP_TYPE_LRU_HASH, __u64, __u8, 1024, 0);

static __always_inline void record(struct task_struct *leader, __u64 cgroup,
                                   enum process_change change, __u32 wait_status)
{
    struct tally *tally = tally_of(cgroup, change, 0);

    if (!tally)
        return;
    tally_add(tally, 0, 1);
    struct process_event *event =
        event_begin(tally, cgroup, exit_severity(wait_status), sizeof(*event));
    if (!event)
        return;
    event->header.duration_ns = 0;
    copy_comm(event->comm, leader->comm);
    event->pid = leader->tgid;
    event->change = change;
    event->wait_status = wait_status;
    event_submit(event);
}

SEC("tp_btf/sched_process_exec")
int rp_proc_exec(__u64 *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx[0];
    __u64 cgroup = watched_id(task->cgroups->dfl_cgrp);

    if (cgroup)
        record(task, cgroup, PROCESS_STARTED, 0);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int rp_proc_fork(__u64 *ctx)
{
    struct task_struct *child = (struct task_struct *)ctx[1];
    __u64 cgroup = child->pid == child->tgid && !(child->flags & PF_KTHREAD)
                       ? watched_id(child->cgroups->dfl_cgrp)
                       : 0;
    struct tally *tally = cgroup ? tally_of(cgroup, PROCESS_STARTED, 0) : NULL;

    if (tally)
        tally_add(tally, PROCESS_FORKS, 1);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int rp_proc_exit(__u64 *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx[0];
    struct signal_struct *signal = task->signal;
    __u32 status = signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code;

    if (status == 0 || signal->live.counter != 0 || task->flags & PF_KTHREAD)
        return 0;
    __u64 cgroup = watched_id(task->cgroups->dfl_cgrp);
    __u64 process = task->group_leader->start_time << 22 ^ task->tgid;
    __u8 seen = 1;
    if (!cgroup || bpf_map_update_elem(&reported, &process, &seen, BPF_NOEXIST))
        return 0;
    /* The OOM killer also marks a process that is already exiting of its own accord. */
    bool oom_killed = status == STATUS_SIGKILL && BPF_CORE_READ(signal, oom_mm);
    record(task->group_leader, cgroup, oom_killed ? PROCESS_OOM_KILLED : PROCESS_FAILED, status);
    return 0;
}
