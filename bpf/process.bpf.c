/*
 * Programs that start, processes that end badly, and OOM kills. Only a program's name is read,
 * never its path or arguments.
 */
#include "bpf/process.h"
#include "bpf/tally.bpf.h"

/* The last threads of a process can each find that no other lives. The first one here reports. */
BPF_TABLE(reported, BPF_MAP_TYPE_LRU_HASH, __u64, __u8, 1024, 0);

/* Kept with a process's leader, as it has let go of its file by the time that its end is seen. */
BPF_TABLE(executables, BPF_MAP_TYPE_TASK_STORAGE, int, struct executable, 0, BPF_F_NO_PREALLOC);

static __always_inline void note_executable(struct task_struct *leader)
{
    struct executable *kept =
        bpf_task_storage_get(&executables, leader, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (kept)
        bpf_probe_read_kernel_str(kept->name, sizeof(kept->name),
                                  BPF_CORE_READ(leader, mm, exe_file, f_path.dentry, d_name.name));
}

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
    /* A read of NULL fails, and leaves zeros. */
    bpf_probe_read_kernel(&event->executable, sizeof(event->executable),
                          bpf_task_storage_get(&executables, leader, 0, 0));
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

    if (!cgroup)
        return 0;
    note_executable(task);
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

    if (!tally)
        return 0;
    tally_add(tally, PROCESS_FORKS, 1);
    note_executable(child);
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
