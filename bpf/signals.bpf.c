/*
 * Notes when `exec` and its job are sent each signal. A process cannot tell whether a signal was
 * for it alone or for its whole group or cgroup; with this, `exec` passes on only what the job
 * missed.
 */
#include "bpf/signals.h"
#include "bpf/base.bpf.h"

const volatile struct signal_parties parties = {};

BPF_TABLE(times, BPF_MAP_TYPE_ARRAY, __u32, struct signal_times, 1, BPF_F_MMAPABLE);

/* 0 for a process of another pid namespace. */
static __always_inline int process_id(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid *own = (void *)pid + bpf_core_field_offset(pid->numbers) +
                       BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);

    return BPF_CORE_READ(own, ns, ns.inum) == parties.pid_namespace ? BPF_CORE_READ(own, nr) : 0;
}

SEC("tp_btf/signal_generate")
int rp_signal_sent(__u64 *ctx)
{
    int target = process_id((struct task_struct *)ctx[2]);
    __u64 number = (__u32)ctx[0];

    if (target != parties.supervisor && target != parties.job)
        return 0;
    int sender = process_id((struct task_struct *)bpf_get_current_task());
    struct signal_times *sent = bpf_map_lookup_elem(&times, &(__u32){0});
    barrier_var(number);
    if (!sent || number >= SIGNAL_NUMBERS)
        return 0;
    if (target == parties.supervisor)
        sent->to_supervisor[number] = bpf_ktime_get_ns();
    else if (sender != parties.supervisor && sender != parties.job)
        sent->to_job[number] = bpf_ktime_get_ns();
    return 0;
}
