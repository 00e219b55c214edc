/* Programs that user space runs, to look at threads that are not being switched. */
#pragma once

#include "bpf/thread_slot.bpf.h"
#include "bpf/wait_reason.bpf.h"
#include "bpf/wall_target.bpf.h"

struct inspection inspection;

SEC("raw_tp")
int rp_read_clock(void *ctx)
{
    inspection.clock_ns = bpf_get_current_task_btf()->se.cfs_rq->rq->clock;
    return 0;
}

/* A stack's end is not known, so it is read in pieces, up to the guard page behind it. */
SEC("raw_tp")
int rp_copy_stack(struct bpf_raw_tracepoint_args *ctx)
{
    enum { PIECE_WORDS = 16 };
    struct task_struct *task = (struct task_struct *)ctx->args[0];
    __u64 *top = (__u64 *)BPF_CORE_READ(task, THREAD_SP);
    int words = 0;

#ifdef __TARGET_ARCH_arm64
    inspection.stack_address = (__u64)top;
    inspection.frame_pointer = BPF_CORE_READ(task, thread.cpu_context.fp);
#endif
    for (; words < INSPECTED_WORDS; words += PIECE_WORDS)
        if (bpf_probe_read_kernel(&inspection.stack[words], PIECE_WORDS * 8, top + words))
            break;
    return words;
}

/* Needs no CAP_SYSLOG, unlike /proc/kallsyms. */
SEC("raw_tp")
int rp_name_address(struct bpf_raw_tracepoint_args *ctx)
{
    static const char format[] = "%pS";
    __u64 address = ctx->args[0];

    bpf_snprintf(inspection.symbol, sizeof(inspection.symbol), format, &address, sizeof(address));
    bpf_probe_read_kernel(inspection.code_before, sizeof(inspection.code_before),
                          (void *)(address - sizeof(inspection.code_before)));
    return 0;
}

SEC("raw_tp")
int rp_classify(void *ctx)
{
    struct task_struct *task = (struct task_struct *)inspection.evidence.task;

    inspection.evidence.pid = BPF_CORE_READ(task, tgid);
    return classify_wait(&inspection.evidence);
}

/* Every kernel stack has its task's registers at the same place. */
static __always_inline struct pt_regs *registers_of(struct task_struct *task)
{
    struct task_struct *own = bpf_get_current_task_btf();
    __u64 own_registers = as_number((void *)bpf_task_pt_regs(own));

    return BPF_CORE_READ(task, stack) + (own_registers - (__u64)BPF_CORE_READ(own, stack));
}

SEC("raw_tp")
int rp_read_task(struct bpf_raw_tracepoint_args *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx->args[0];

    inspection.runtime_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    inspection.cpus = BPF_CORE_READ(task, nr_cpus_allowed);
    return 0;
}

SEC("raw_tp")
int rp_wall_target(struct bpf_raw_tracepoint_args *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx->args[0];

    inspection.target = (struct wait_target){};
    describe_target((__u64)task, (__u64)registers_of(task), &inspection.target);
    note_if_peer_was_up(&inspection.target, BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id), 0);
    return 0;
}

static __always_inline void adopt_if_asleep(struct task_struct *task)
{
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    __u32 state = BPF_CORE_READ(task, __state);
    __u64 key = (__u64)task;

    if (!(state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE)) ||
        BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_EXITING) || !descends_from_root(cgroup) ||
        bpf_map_lookup_elem(&slot_of_task, &key))
        return;
    bool by_choice = state & (TASK_INTERRUPTIBLE | TASK_NOLOAD);
    __u32 index = take_slot(key, BPF_CORE_READ(cgroup, kn, id),
                            by_choice ? THREAD_SLEEPING : THREAD_UNINTERRUPTIBLE);
    __u32 *hint = hint_of(BPF_CORE_READ(task, pid));
    if (index && hint)
        *hint = index;
}

/*
 * One step of a walk through all tasks, which gives a slot to those that were asleep before the
 * hook was attached. The kernel's own iterator sees only its reader's pid namespace.
 */
SEC("raw_tp")
int rp_adopt(void *ctx)
{
    struct task_struct *own = bpf_get_current_task_btf();
    struct task_struct *start = BPF_CORE_READ(own, group_leader);
    struct task_struct *task = (struct task_struct *)inspection.next_task ?: start;
    __u64 head = (__u64)BPF_CORE_READ(task, signal) +
                 bpf_core_field_offset(struct signal_struct, thread_head);
    __u64 thread = (__u64)BPF_CORE_READ(task, thread_node.next);
    __u64 process = (__u64)BPF_CORE_READ(task, group_leader, tasks.next);

    adopt_if_asleep(task);
    __u64 next = thread != head ? thread - bpf_core_field_offset(struct task_struct, thread_node)
                                : process - bpf_core_field_offset(struct task_struct, tasks);
    inspection.next_task = thread && process && next != (__u64)start ? next : 0;
    return 0;
}
