/*
 * Every wait of every watched thread, and its CPU time, from one hook. A wait is split at
 * switch-in: the scheduler's own run delay is the part spent queued, and the rest is the part spent
 * blocked. Totals go to the thread's own slot, so a brief wait writes no memory that CPUs share.
 */
#include "bpf/offcpu.h"
#include "bpf/holder.bpf.h"
#include "bpf/inspect.bpf.h"
#include "bpf/thread_slot.bpf.h"
#include "bpf/throttle.bpf.h"
#include "bpf/wait_reason.bpf.h"
#include "bpf/wall.bpf.h"

/* A shorter queue wait is the cost of waking up, whoever ran before. */
#define WAKE_UP_NS 100000
/* A thread that asked a disk for something this recently waits for that, not for the network. */
#define RECENT_IO_MS 1000

BPF_TABLE(evidence_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct wait_evidence, 1, 0);

/* Returns the tally, if the wait went to one. */
static __always_inline struct tally *count_wait(struct thread_slot *slot, __u64 reason, __u32 fs,
                                                __u64 ns)
{
    if (reason >= WAIT_REASONS)
        return NULL;
    slot->totals.wait_ns[reason] += ns;
    if (reason < COMMON_REASONS && ns <= BRIEF_WAIT_NS) {
        __u64 bucket = duration_bucket(ns);
        barrier_var(bucket);
        if (bucket < BRIEF_BUCKETS)
            slot->totals.brief[reason][bucket]++;
        return NULL;
    }
    struct tally *tally = tally_of(slot->cgroup, reason, fs);
    if (tally) {
        tally_add(tally, 0, ns);
        tally_sample(tally, ns);
    }
    return tally;
}

static __always_inline struct wait_event *begin_wait_event(struct tally *tally,
                                                           const struct thread_slot *slot,
                                                           struct task_struct *task, __u32 reason,
                                                           __u64 ns)
{
    if (!tally || ns < config.slow_ns || reason == WAIT_SLEEP)
        return NULL;
    struct wait_event *event = event_begin(tally, slot->cgroup, ns, sizeof(*event));
    if (!event)
        return NULL;
    copy_comm(event->comm, slot->comm);
    event->pid = task->tgid;
    event->tid = slot->tid;
    event->reason = reason;
    event->fs = FS_NONE;
    event->holder = HOLDER_NONE;
    event->frames[0] = event->user.frames[0] = 0;
    return event;
}

/* One frame tells the reason for a sleep that can be interrupted. Only an event shows the rest. */
static __always_inline __u32 frames_size(const struct thread_slot *slot, __u64 blocked_ns)
{
    bool needs_all = slot->state != THREAD_SLEEPING || blocked_ns >= config.slow_ns;

    return (needs_all ? KERNEL_FRAMES : 1) * sizeof(__u64);
}

static __noinline void end_unusual_block(struct thread_slot *slot, struct task_struct *task,
                                         struct wait_parts *parts, __u64 queued_ns)
{
    __u64 blocked_ns = parts->blocked_ns;
    __u32 zero = 0;
    struct wait_evidence *evidence = bpf_map_lookup_elem(&evidence_scratch, &zero);

    if (!evidence)
        return;
    evidence->task = slot->task;
    evidence->state = slot->state;
    evidence->frames[0] = 0;
    /* The task has not run yet, so its stack still shows where it waited. */
    if (blocked_ns > BRIEF_WAIT_NS)
        bpf_get_task_stack(task, evidence->frames, frames_size(slot, blocked_ns), 0);
    classify_wait(evidence);

    __u32 reason = parts->reason = slot->sleep_reason == WAIT_DISK ? WAIT_DISK : evidence->reason;
    struct tally *tally = count_wait(slot, reason, evidence->fs, blocked_ns);
    struct wait_event *event = begin_wait_event(tally, slot, task, reason, blocked_ns);
    if (!event)
        return;
    event->header.end_ns -= queued_ns;
    event->fs = evidence->fs;
    bpf_probe_read_kernel(event->frames, sizeof(event->frames), evidence->frames);
    struct user_stack *user =
        offcpu_config.user_stacks ? bpf_map_lookup_elem(&user_stacks, &slot->task) : NULL;
    if (!user) {
        event_submit(event);
        return;
    }
    event->user = *user;
    bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP); /* to be named while the process lives */
}

static __noinline void end_long_queue(struct thread_slot *slot, struct task_struct *task,
                                      struct task_struct *last, struct wait_parts *parts, __u64 now)
{
    __u64 queued_ns = now - slot->since_ns - parts->blocked_ns;
    __u64 throttled_ns = throttled_part(slot, task, queued_ns), ns = queued_ns - throttled_ns;
    struct wait_event *event;
    struct turn holder;

    if (throttled_ns) {
        struct tally *tally = count_wait(slot, WAIT_THROTTLED, FS_NONE, throttled_ns);
        event = begin_wait_event(tally, slot, task, WAIT_THROTTLED, throttled_ns);
        if (event)
            event_submit(event);
    }
    charge_holder(slot, last, ns, now, &holder);
    parts->throttled_ns = throttled_ns;
    parts->holder = holder.kind;
    parts->holder_cgroup = holder.cgroup;
    event = begin_wait_event(count_wait(slot, WAIT_RUNQUEUE, FS_NONE, ns), slot, task,
                             WAIT_RUNQUEUE, ns);
    if (!event)
        return;
    event->holder = holder.kind;
    event->holder_cgroup = holder.cgroup;
    copy_comm(event->holder_comm, holder.comm);
    event_submit(event);
}

static __always_inline void switch_in(struct thread_slot *slot, struct task_struct *task,
                                      struct task_struct *last, __u64 now)
{
    __u8 state = slot->state;
    __u64 away_ns = state == THREAD_RUNNING ? 0 : elapsed(slot->since_ns, now);
    __u64 queued_ns = away_ns;
    struct wait_parts parts = {.reason = WAIT_SLEEP};

    if (state >= THREAD_SLEEPING) {
        /* A migration moves the wait so far into run_delay, and last_queued starts again. */
        __u64 last_queued = task->sched_info.last_queued;
        queued_ns = task->sched_info.run_delay - slot->run_delay_ns +
                    (last_queued ? elapsed(last_queued, now) : 0);
        queued_ns = MIN(queued_ns, away_ns);
        parts.blocked_ns = away_ns - queued_ns;
        if (slot->sleep_reason == WAIT_SLEEP ||
            (state == THREAD_SLEEPING && parts.blocked_ns <= BRIEF_WAIT_NS &&
             slot->sleep_reason != WAIT_DISK))
            count_wait(slot, WAIT_SLEEP, FS_NONE, parts.blocked_ns);
        else
            end_unusual_block(slot, task, &parts, queued_ns);
    }
    if (queued_ns <= WAKE_UP_NS) {
        count_wait(slot, WAIT_RUNQUEUE, FS_NONE, queued_ns);
        slot->totals.holder_ns[HOLDER_NONE] += queued_ns;
    } else {
        end_long_queue(slot, task, last, &parts, now);
    }
    if (wall_config.enabled && away_ns && is_worth_sending(&slot->trail, now))
        send_wait(slot, task, &parts, now);
    slot->state = THREAD_RUNNING;
    slot->since_ns = now;
}

static __noinline void keep_user_stack(__u64 *ctx, const struct thread_slot *slot)
{
    struct user_stack stack;

    if (bpf_get_stack(ctx, stack.frames, sizeof(stack.frames), BPF_F_USER_STACK) > 0)
        bpf_map_update_elem(&user_stacks, &slot->task, &stack, BPF_ANY);
    else
        bpf_map_delete_elem(&user_stacks, &slot->task);
}

static __always_inline bool awaits_own_io(struct thread_slot *slot, struct task_struct *task,
                                          __u64 now)
{
    if (!bpf_core_field_exists(task->ioac.read_bytes))
        return false;
    __u32 bytes = task->ioac.read_bytes + task->ioac.write_bytes, now_ms = now / NS_PER_MS;
    if (bytes != slot->io_bytes)
        slot->io_ms = now_ms;
    slot->io_bytes = bytes;
    return slot->io_ms && now_ms - slot->io_ms < RECENT_IO_MS;
}

static __always_inline __u8 reason_by_call(struct thread_slot *slot, struct task_struct *task,
                                           __u64 now)
{
    long call = ((struct pt_regs *)bpf_task_pt_regs(task))->SYSCALL_NUMBER;

    if (call_sleeps_by_choice(call))
        return WAIT_SLEEP;
    return kind_of_call(call) == CALL_ASYNC_IO && awaits_own_io(slot, task, now) ? WAIT_DISK
                                                                                 : WAIT_REASONS;
}

static __always_inline __u32 state_at_switch(__u64 *ctx, struct task_struct *task)
{
    if (ctx[0]) /* preempted: ready to run, whatever it was about to do */
        return 0;
    if (!offcpu_config.has_prev_state)
        return task->__state;
    barrier_var(ctx); /* keeps the load below out of reach on kernels without the argument */
    return ctx[3];
}

static __always_inline void switch_out(__u64 *ctx, struct thread_slot *slot,
                                       struct task_struct *task, __u32 state, __u64 now)
{
    __u64 runtime_ns = task->se.sum_exec_runtime;

    slot->totals.cpu_ns += elapsed(slot->runtime_ns, runtime_ns);
    slot->runtime_ns = runtime_ns;
    slot->run_delay_ns = task->sched_info.run_delay;
    slot->since_ns = now;
    copy_comm(slot->comm, task->comm);
    if (state == 0) {
        slot->state = note_preemption(slot, task, now);
        return;
    }
    bool uninterruptible = (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
    slot->state = uninterruptible ? THREAD_UNINTERRUPTIBLE : THREAD_SLEEPING;
    slot->sleep_reason = uninterruptible ? WAIT_REASONS : reason_by_call(slot, task, now);
    if (offcpu_config.user_stacks && slot->sleep_reason != WAIT_SLEEP)
        keep_user_stack(ctx, slot);
}

/* BPF has no fence before 6.15, but an exchange is one. */
static __always_inline void order_stores(void)
{
    __u64 unused = 0;

    if (offcpu_config.fences)
        __sync_lock_test_and_set(&unused, 1);
    barrier();
}

static __always_inline void begin_writing(struct thread_slot *slot)
{
    slot->sequence++;
    order_stores();
}

static __always_inline void end_writing(struct thread_slot *slot)
{
    order_stores();
    slot->sequence++;
}

SEC("tp_btf/sched_switch")
int rp_switch(__u64 *ctx)
{
    struct task_struct *prev = (struct task_struct *)ctx[1], *next = (struct task_struct *)ctx[2];
    __u64 now = prev->se.cfs_rq->rq->clock;
    struct thread_slot *slot = slot_of(prev, true);

    note_turn(prev, now);
    if (slot) {
        __u32 state = state_at_switch(ctx, prev);
        begin_writing(slot);
        switch_out(ctx, slot, prev, state, now);
        end_writing(slot);
        if (wall_config.enabled && state & TASK_DEAD)
            send_end(slot, prev, now);
        else if (wall_config.enabled)
            wall_switch_out(slot, prev, now);
        if (state & TASK_DEAD)
            retire_slot(slot);
    }
    slot = slot_of(next, false);
    if (slot) {
        begin_writing(slot);
        switch_in(slot, next, prev, now);
        end_writing(slot);
    }
    return 0;
}
