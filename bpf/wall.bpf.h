/*
 * Aligned sampling for the wall account. All threads are looked at in the same instants, the
 * ticks: a wait is sent only if it covers one, with who ended it. A thread that sent no wait for a
 * tick was running. So a usual switch costs a comparison, however often threads switch.
 */
#pragma once

#include "bpf/thread_slot.bpf.h"
#include "bpf/wall_place.bpf.h"
#include "bpf/wall_target.bpf.h"
#include "bpf/wall_turns.bpf.h"

#define UNSEEN_TICKS 16
#define LARGEST_KERNEL_STACK 0x8000

BPF_TABLE(wait_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct wait_sample, 1, 0);
BPF_TABLE(in_timer, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u32, 1, 0);
BPF_TABLE(sampling_time, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct stopwatch, 1, 0);

/* How the rest of the switch hook split a wait. */
struct wait_parts {
    __u64 blocked_ns, throttled_ns, holder_cgroup;
    __u32 reason, holder;
};

__noinline int start_stopwatch(void)
{
    struct stopwatch *stopwatch = scratch_of(&sampling_time);

    if (stopwatch)
        stopwatch->started_ns = bpf_ktime_get_ns();
    return 0;
}

__noinline int stop_stopwatch(void)
{
    struct stopwatch *stopwatch = scratch_of(&sampling_time);

    if (stopwatch)
        stopwatch->total_ns += elapsed(stopwatch->started_ns, bpf_ktime_get_ns());
    return 0;
}

static __always_inline void see_place(const struct thread_slot *slot, __u64 now, __u64 flags)
{
    start_stopwatch();
    if (send_place(slot->cgroup, now, flags) && !slot->trail.is_no_loop)
        start_watching_turns(slot->tid);
    stop_stopwatch();
}

static __always_inline void see_turns(const struct thread_slot *slot, __u64 now, bool sleeps)
{
    if (!slot->trail.is_no_loop)
        look_for_turns(slot->tid, slot->cgroup, now, sleeps);
}

static __always_inline void see_running(struct thread_slot *slot, __u64 now, __u64 flags)
{
    slot->trail.seen_running = now >> TICK_SHIFT;
    see_place(slot, now, PLACE_RUNNING | flags);
}

static __always_inline bool can_spare_look(const struct trail *trail, __u64 now)
{
    return trail->debt <
           DEBT_OF_EVERY_LOOK + scramble(now) % (DEBT_OF_KNOWN_PLACES - DEBT_OF_EVERY_LOOK);
}

static __always_inline void see_sleeping(struct thread_slot *slot, struct task_struct *task,
                                         __u64 now)
{
    struct trail *trail = &slot->trail;
    struct known_place *known = known_place_of(task, now);

    if (!known)
        return;
    trail->spot = spot_at(known);
    bool is_known = known->spots_seen >> trail->spot % 64 & 1;
    if (is_known && !can_spare_look(trail, now))
        return;
    see_place(slot, now, 0);
    trail->spot = spot_at(known);
    trail->was_looked_at = true;
    /* Dearer on a node that is past its budget, or each thread would first use up its credit. */
    __u32 price = (is_known ? LOOK_AT_KNOWN_PLACE : LOOK_AT_NEW_PLACE) << first_tick_level % 16;
    trail->debt = MIN(trail->debt + price, MAX_DEBT);
    known->spots_seen |= 1ULL << trail->spot % 64;
}

static __always_inline void wall_switch_out(struct thread_slot *slot, struct task_struct *task,
                                            __u64 now)
{
    struct trail *trail = &slot->trail;

    if (now >= trail->next_tick_ns) {
        __u64 ticks = 1 + ((now - trail->next_tick_ns) >> (TICK_SHIFT + trail->level % 16));
        trail->debt = elapsed(ticks, trail->debt);
        trail->next_tick_ns = next_tick(now, trail->level);
    }
    trail->spot = trail->was_looked_at = 0;
    if (trail->level > MAX_TICK_LEVEL)
        return;
    bool can_look = trail->debt < MAX_DEBT;
    if (slot->state >= THREAD_SLEEPING) {
        if (can_look)
            see_sleeping(slot, task, now);
        if (trail->spot || !can_look)
            see_turns(slot, now, true);
    } else if (can_look &&
               (__u16)((now >> TICK_SHIFT) - trail->seen_running) > UNSEEN_TICKS << trail->level) {
        /* On a crowded CPU, a thread's turns can all fall between the scheduler's timers. */
        see_running(slot, now, 0);
    }
}

static __always_inline void send_end(const struct thread_slot *slot, struct task_struct *task,
                                     __u64 now)
{
    struct end_sample end = {};

    end.header = (struct sample_header){SAMPLE_END, slot->tid, slot->cgroup, now};
    end.wait_status = task->exit_code;
    bpf_map_delete_elem(&turn_watches, &end.header.tid);
    /* One that lived between two ticks is in no chain. */
    if (slot->trail.level != TICKS_OFF && next_tick(slot->trail.born_ns, slot->trail.level) <= now)
        send_sample(&end, sizeof(end));
}

/* Only the last try of a wait names its waker, and that try may fall between two ticks. */
static __always_inline bool is_worth_sending(const struct trail *trail, __u64 now)
{
    return now >= trail->next_tick_ns || trail->was_looked_at ||
           (trail->timed_out && trail->woken_by == WOKEN_BY_TASK);
}

static __noinline void send_wait(struct thread_slot *slot, struct task_struct *task,
                                 const struct wait_parts *parts, __u64 now)
{
    struct wait_sample *wait = scratch_of(&wait_scratch);
    struct trail *trail = &slot->trail;

    if (!wait || trail->level == TICKS_OFF)
        return;
    start_stopwatch();
    /* Field by field: a whole struct would be built on the stack, which calls share. */
    wait->header = (struct sample_header){SAMPLE_WAIT, slot->tid, slot->cgroup, slot->since_ns};
    wait->woke_ns = slot->since_ns + parts->blocked_ns;
    wait->unthrottled_ns = wait->woke_ns + parts->throttled_ns;
    wait->end_ns = now;
    wait->cpu_ns = slot->runtime_ns;
    wait->waker_cgroup = trail->waker_cgroup;
    wait->holder_cgroup = parts->holder_cgroup;
    wait->waker = trail->waker;
    wait->spot = trail->spot;
    wait->covers_tick = now >= trail->next_tick_ns;
    wait->cpus = task->nr_cpus_allowed;
    wait->woken_by = trail->woken_by;
    wait->reason = parts->reason;
    wait->holder = parts->holder;
    __builtin_memset(&wait->target, 0, sizeof(wait->target));
    if (parts->blocked_ns) {
        trail->timed_out = trail->woken_by == WOKEN_BY_TIMER;
        describe_target(as_number(task), as_number((void *)bpf_task_pt_regs(task)), &wait->target);
        note_if_peer_was_up(&wait->target, slot->cgroup, now - slot->since_ns);
    }
    if (!send_sample(wait, sizeof(*wait)))
        trail->records_lost++;
    stop_stopwatch();
}

/*
 * An interrupt runs over whichever task has the CPU. It is on a stack of its own, or else it came
 * from user space, where the task was in no system call.
 */
SEC("tp_btf/sched_waking")
int rp_wall_waking(__u64 *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx[0], *waker = bpf_get_current_task_btf();
    struct thread_slot *slot = hinted_slot(task);

    if (!slot)
        return 0;
    struct pt_regs *user = (struct pt_regs *)bpf_task_pt_regs(waker);
    __u32 *timer = scratch_of(&in_timer), flags = waker->flags;
    bool in_call = waker->pid && !(flags & PF_KTHREAD) &&
                   ((__s32)user->SYSCALL_NUMBER >= 0 || flags & PF_EXITING);
    __u64 here = (__u64)ctx, bottom = (__u64)waker->stack;
    bool on_its_stack = here >= bottom && here < bottom + LARGEST_KERNEL_STACK;

    slot->trail.woken_by = timer && *timer           ? WOKEN_BY_TIMER
                           : in_call && on_its_stack ? WOKEN_BY_TASK
                                                     : WOKEN_BY_INTERRUPT;
    if ((task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0]) &
        ~task->blocked.sig[0])
        slot->trail.woken_by = WOKEN_BY_SIGNAL;
    slot->trail.waker = in_call ? waker->pid : 0;
    slot->trail.waker_cgroup = waker->cgroups->dfl_cgrp->kn->id;
    return 0;
}

/*
 * A timer that added to the thread's user or system time is the scheduler's own. The first after
 * each tick says where a running thread is. These samples only split time that is known exactly.
 */
SEC("tp_btf/hrtimer_expire_exit")
int rp_wall_sample(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_slot *slot = hinted_slot(task);
    __u32 *timer = scratch_of(&in_timer);

    if (timer)
        *timer = false;
    if (!slot)
        return 0;
    struct trail *trail = &slot->trail;
    bool in_user = trail->user_us != (__u8)(task->utime >> 10);
    if (!in_user && trail->system_us == (__u8)(task->stime >> 10))
        return 0;
    trail->user_us = task->utime >> 10;
    trail->system_us = task->stime >> 10;
    __u64 now = task->se.cfs_rq->rq->clock;
    if (next_tick(now - wall_config.jiffy_ns, trail->level) <= now)
        see_running(slot, now, in_user ? 0 : PLACE_IN_KERNEL);
    see_turns(slot, now, false);
    return 0;
}

/* Attached after the hook that clears the flag. */
SEC("tp_btf/hrtimer_expire_entry")
int rp_wall_timer(void *ctx)
{
    __u32 *timer = scratch_of(&in_timer);

    if (timer)
        *timer = true;
    return 0;
}
