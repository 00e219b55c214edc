/*
 * Gives each watched thread a slot in an array that user space maps. Nothing here allocates: under
 * the run queue's lock, an allocation that wakes kswapd can deadlock the CPU, and creating task
 * storage is such an allocation before 6.4.
 */
#pragma once

#include "bpf/base.bpf.h"
#include "bpf/offcpu.h"
#include "bpf/wall_ring.bpf.h"

#define HINTS 65536

/* User space sizes these three, and keeps `free_slots` filled. Slot 0 is never used. */
BPF_TABLE(slots, BPF_MAP_TYPE_ARRAY, __u32, struct thread_slot, 1, BPF_F_MMAPABLE);
BPF_TABLE(slot_of_task, BPF_MAP_TYPE_HASH, __u64, __u32, 1, 0);
struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __uint(max_entries, 1);
    __type(value, __u32);
} free_slots SEC(".maps");

/* By thread id: the slot that is probably its own, which saves the hash lookup. */
BPF_TABLE(slot_hints, BPF_MAP_TYPE_ARRAY, __u32, __u32[HINTS], 1, 0);

/* By task: where it last left user space. Sized by user space when user stacks are on. */
BPF_TABLE(user_stacks, BPF_MAP_TYPE_LRU_HASH, __u64, struct user_stack, 1, 0);

const volatile struct offcpu_config offcpu_config = {};
__u64 slots_retired;
__u8 first_tick_level;

static __always_inline __u32 *hint_of(__u32 tid)
{
    __u32 zero = 0, *hints = bpf_map_lookup_elem(&slot_hints, &zero);

    return hints ? &hints[tid % HINTS] : NULL;
}

/* For hooks that make no slot. Each switch renews a thread's hint. */
static __always_inline struct thread_slot *hinted_slot(struct task_struct *task)
{
    __u32 *hint = hint_of(task->pid), index = hint ? *hint : 0;
    struct thread_slot *slot = index ? bpf_map_lookup_elem(&slots, &index) : NULL;

    return slot && slot->task == (__u64)task ? slot : NULL;
}

static __always_inline void mark_gone(struct thread_slot *slot)
{
    slot->task = 0;
    barrier();
    slot->state = THREAD_GONE;
    __sync_fetch_and_add(&slots_retired, 1);
}

static __noinline void retire_slot(struct thread_slot *slot)
{
    __u64 task = slot->task;
    __u32 *hint = hint_of(slot->tid), index = hint ? *hint : 0;
    const struct thread_slot *hinted = bpf_map_lookup_elem(&slots, &index);

    if (hint && hinted && hinted->task == task)
        *hint = 0;
    if (offcpu_config.user_stacks)
        bpf_map_delete_elem(&user_stacks, &task);
    bpf_map_delete_elem(&slot_of_task, &task);
    mark_gone(slot);
}

/* What came before the task was first seen is left out, but for the wait or run now ending. */
static __always_inline void start_slot(struct thread_slot *slot, struct task_struct *task,
                                       __u64 cgroup, enum thread_state state)
{
    __u64 now = bpf_get_current_task_btf()->se.cfs_rq->rq->clock, ran_ns = 0;

    slot->task = (__u64)task;
    slot->tid = BPF_CORE_READ(task, pid);
    slot->cgroup = cgroup;
    slot->runtime_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    slot->run_delay_ns = BPF_CORE_READ(task, sched_info.run_delay);
    slot->since_ns = BPF_CORE_READ(task, sched_info.last_queued) ?: now;
    if (BPF_CORE_READ(task, sched_info.pcount) == 0)
        slot->since_ns -= slot->run_delay_ns;
    if (state == THREAD_RUNNING)
        ran_ns = elapsed(BPF_CORE_READ(task, sched_info.last_arrival), now);
    slot->runtime_ns -= MIN(ran_ns, slot->runtime_ns);
    slot->sleep_reason = WAIT_REASONS;
    bpf_core_read(slot->comm, sizeof(slot->comm), &task->comm);
    slot->trail.level = first_tick_level;
    slot->trail.next_tick_ns = next_tick(slot->since_ns, first_tick_level);
    slot->trail.debt = first_tick_level ? MAX_DEBT : 0;
    slot->trail.seen_running = now >> TICK_SHIFT;
    slot->trail.pid = BPF_CORE_READ(task, tgid);
    slot->trail.parent = BPF_CORE_READ(task, real_parent, tgid);
    slot->trail.parent_cpu_ns = BPF_CORE_READ(task, real_parent, group_leader, se.sum_exec_runtime);
    slot->trail.born_ns = slot->since_ns - ran_ns;
    slot->trail.user_us = BPF_CORE_READ(task, utime) >> 10;
    slot->trail.system_us = BPF_CORE_READ(task, stime) >> 10;
    barrier();
    slot->state = state;
}

/* 0 if there is no room, or if the task was given a slot meanwhile. */
__noinline __u32 take_slot(__u64 task, __u64 cgroup, __u32 state)
{
    struct thread_slot *slot;
    __u32 index = 0;

    if (bpf_map_pop_elem(&free_slots, &index) || !(slot = bpf_map_lookup_elem(&slots, &index))) {
        count_loss(LOSS_TRACKING_FULL);
        return 0;
    }
    start_slot(slot, (struct task_struct *)task, cgroup, state);
    if (bpf_map_update_elem(&slot_of_task, &task, &index, BPF_NOEXIST) == 0)
        return index;
    mark_gone(slot);
    return 0;
}

static __noinline __u32 find_or_take_slot(struct task_struct *task, __u64 cgroup, bool leaving)
{
    __u64 key = (__u64)task;
    __u32 *known = bpf_map_lookup_elem(&slot_of_task, &key), index = known ? *known : 0;
    struct thread_slot *slot = bpf_map_lookup_elem(&slots, &index);

    if (index && slot) {
        if (slot->cgroup == cgroup && slot->tid == (__u32)task->pid)
            return index;
        retire_slot(slot);
    }
    return cgroup ? take_slot(as_number(task), cgroup, leaving ? THREAD_RUNNING : THREAD_QUEUED)
                  : 0;
}

/* NULL for a task that is not watched. A task that changed cgroup gets a new slot. */
static __always_inline struct thread_slot *slot_of(struct task_struct *task, bool leaving)
{
    if (task->flags & PF_KTHREAD)
        return NULL;
    __u32 *hint = hint_of(task->pid);
    if (!hint)
        return NULL;
    __u32 index = *hint;
    struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    struct thread_slot *slot = index ? bpf_map_lookup_elem(&slots, &index) : NULL;
    if (slot && slot->task == (__u64)task && slot->cgroup == cgroup->kn->id)
        return slot;

    __u64 id = watched_id(cgroup);
    if (!id && !index)
        return NULL;
    index = find_or_take_slot(task, id, leaving);
    if (!index)
        return NULL;
    *hint = index;
    return bpf_map_lookup_elem(&slots, &index);
}
