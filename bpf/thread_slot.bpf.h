/*
 * Gives each watched thread a slot in an array that user space maps. Nothing here allocates: under
 * the run queue's lock, an allocation that wakes kswapd can deadlock the CPU, and creating task
 * storage is such an allocation before 6.4.
 */
#pragma once

#include "bpf/base.bpf.h"
#include "bpf/offcpu.h"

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

__u64 slots_retired;

static __always_inline __u32 *hint_of(struct task_struct *task)
{
    __u32 zero = 0, *hints = bpf_map_lookup_elem(&slot_hints, &zero);

    return hints ? &hints[(__u32)task->pid % HINTS] : NULL;
}

static __always_inline void retire_slot(struct thread_slot *slot)
{
    __u64 task = slot->task;

    bpf_map_delete_elem(&slot_of_task, &task);
    slot->task = 0;
    barrier();
    slot->state = THREAD_GONE;
    __sync_fetch_and_add(&slots_retired, 1);
}

/* What came before the task was first seen is left out, but for the wait or run now ending. */
static __always_inline void start_slot(struct thread_slot *slot, struct task_struct *task,
                                       __u64 cgroup, bool leaving)
{
    __u64 now = task->se.cfs_rq->rq->clock;

    slot->task = (__u64)task;
    slot->tid = task->pid;
    slot->cgroup = cgroup;
    slot->runtime_ns = task->se.sum_exec_runtime;
    slot->since_ns = task->sched_info.last_queued ?: now;
    if (task->sched_info.pcount == 0)
        slot->since_ns -= task->sched_info.run_delay;
    if (leaving)
        slot->runtime_ns -= MIN(elapsed(task->sched_info.last_arrival, now), slot->runtime_ns);
    copy_comm(slot->comm, task->comm);
    barrier();
    slot->state = leaving ? THREAD_RUNNING : THREAD_QUEUED;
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
    if (!cgroup)
        return 0;
    if (bpf_map_pop_elem(&free_slots, &index) || !(slot = bpf_map_lookup_elem(&slots, &index))) {
        count_loss(LOSS_TRACKING_FULL);
        return 0;
    }
    start_slot(slot, task, cgroup, leaving);
    if (bpf_map_update_elem(&slot_of_task, &key, &index, BPF_ANY)) {
        retire_slot(slot);
        count_loss(LOSS_TRACKING_FULL);
        return 0;
    }
    return index;
}

/* NULL for a task that is not watched. A task that changed cgroup gets a new slot. */
static __always_inline struct thread_slot *slot_of(struct task_struct *task, bool leaving)
{
    if (task->flags & PF_KTHREAD)
        return NULL;
    __u32 *hint = hint_of(task);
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
