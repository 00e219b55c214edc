/* The chosen system calls: how many returned, with what error, and how long they took. */
#include "bpf/syscalls.h"
#include "bpf/tally.bpf.h"

#define MAX_ERRNO 4095

const volatile struct syscalls_config syscalls_config = {};

/* When a thread entered the call that it is in. */
BPF_TABLE(entered, BPF_MAP_TYPE_TASK_STORAGE, int, __u64, 0, BPF_F_NO_PREALLOC);

static __always_inline bool is_chosen(__u64 number)
{
    barrier_var(number);
    return number < SYSCALL_NUMBERS && syscalls_config.is_chosen[number];
}

SEC("tp_btf/sys_enter")
int rp_call_enter(__u64 *ctx)
{
    if (!is_chosen(ctx[1]))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    /* A 32-bit program's calls have other numbers. */
    if (!watched_id(task->cgroups->dfl_cgrp) || IS_32_BIT(task))
        return 0;
    __u64 *start_ns = bpf_task_storage_get(&entered, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (start_ns)
        *start_ns = bpf_ktime_get_ns();
    else
        count_loss(LOSS_TRACKING_FULL);
    return 0;
}

/* A new thread returns from a call that it never entered. */
SEC("tp_btf/sys_exit")
int rp_call_exit(__u64 *ctx)
{
    __u32 number = ((struct pt_regs *)ctx[0])->SYSCALL_NUMBER;
    __s64 result = (__s64)ctx[1];

    if (!is_chosen(number))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 *start_ns = bpf_task_storage_get(&entered, task, 0, 0);
    if (!start_ns || !*start_ns)
        return 0;
    __u64 ns = bpf_ktime_get_ns() - *start_ns, cgroup = watched_id(task->cgroups->dfl_cgrp);
    struct tally *tally =
        cgroup ? tally_of(cgroup, number, result < 0 && result >= -MAX_ERRNO ? -result : 0) : NULL;
    *start_ns = 0;
    if (tally) {
        tally_add(tally, 0, ns);
        tally_sample(tally, ns);
    }
    return 0;
}
