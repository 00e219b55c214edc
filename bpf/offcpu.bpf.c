/*
 * Every wait of every watched thread, and its CPU time, from one hook. A wait is split at
 * switch-in: the scheduler's own run delay is the part spent queued, and the rest is the part spent
 * blocked. Totals go to the thread's own slot, so a brief wait writes no memory that CPUs share.
 *
 * Blind spot: a thread is first seen when it is next switched, so one that was already waiting
 * when the probe was attached has no time until it wakes.
 */
#include "bpf/offcpu.h"
#include "bpf/holder.bpf.h"
#include "bpf/thread_slot.bpf.h"
#include "bpf/throttle.bpf.h"
#include "bpf/wait_reason.bpf.h"

/* A shorter queue wait is the cost of waking up, whoever ran before. */
#define WAKE_UP_NS 100000

const volatile struct offcpu_config offcpu_config = {};

BPF_TABLE(evidence_scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct wait_evidence, 1, 0);
/* By task: where it last left user space. Sized by user space when user stacks are on. */
BPF_TABLE(user_stacks, BPF_MAP_TYPE_LRU_HASH, __u64, struct user_stack, 1, 0);

struct inspection inspection;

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

static __noinline void end_unusual_block(struct thread_slot *slot, struct task_struct *task,
                                         __u64 blocked_ns, __u64 queued_ns)
{
    __u32 zero = 0;
    struct wait_evidence *evidence = bpf_map_lookup_elem(&evidence_scratch, &zero);

    if (!evidence)
        return;
    evidence->task = slot->task;
    evidence->state = slot->state;
    evidence->frames[0] = 0;
    /* The task has not run yet, so its stack still shows where it waited. */
    if (blocked_ns > BRIEF_WAIT_NS)
        bpf_get_task_stack(task, evidence->frames, sizeof(evidence->frames), 0);
    classify_wait(evidence);

    __u32 reason = evidence->reason;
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
                                      struct task_struct *last, __u64 queued_ns, __u64 now)
{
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

    if (state >= THREAD_SLEEPING) {
        /* A migration moves the wait so far into run_delay, and last_queued starts again. */
        __u64 last_queued = task->sched_info.last_queued;
        queued_ns = task->sched_info.run_delay - slot->run_delay_ns +
                    (last_queued ? elapsed(last_queued, now) : 0);
        queued_ns = MIN(queued_ns, away_ns);
        __u64 blocked_ns = away_ns - queued_ns;
        if (state == THREAD_SLEEPING && (blocked_ns <= BRIEF_WAIT_NS || slot->sleeps_by_choice))
            count_wait(slot, WAIT_SLEEP, FS_NONE, blocked_ns);
        else
            end_unusual_block(slot, task, blocked_ns, queued_ns);
    }
    if (queued_ns <= WAKE_UP_NS) {
        count_wait(slot, WAIT_RUNQUEUE, FS_NONE, queued_ns);
        slot->totals.holder_ns[HOLDER_NONE] += queued_ns;
    } else {
        end_long_queue(slot, task, last, queued_ns, now);
    }
    slot->state = THREAD_RUNNING;
    slot->since_ns = now;
}

static __noinline void keep_user_stack(__u64 *ctx, const struct thread_slot *slot)
{
    struct user_stack stack;

    if (bpf_get_stack(ctx, stack.frames, sizeof(stack.frames), BPF_F_USER_STACK) > 0)
        bpf_map_update_elem(&user_stacks, &slot->task, &stack, BPF_ANY);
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
    struct pt_regs *user = (struct pt_regs *)bpf_task_pt_regs(task);
    slot->state = uninterruptible ? THREAD_UNINTERRUPTIBLE : THREAD_SLEEPING;
    slot->sleeps_by_choice = syscall_sleeps_by_choice(user->SYSCALL_NUMBER);
    if (offcpu_config.user_stacks && (uninterruptible || !slot->sleeps_by_choice))
        keep_user_stack(ctx, slot);
}

static __always_inline void step_sequence(struct thread_slot *slot)
{
    barrier();
    slot->sequence++;
    barrier();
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
        step_sequence(slot);
        switch_out(ctx, slot, prev, state, now);
        step_sequence(slot);
        if (state & TASK_DEAD)
            retire_slot(slot);
    }
    slot = slot_of(next, false);
    if (slot) {
        step_sequence(slot);
        switch_in(slot, next, prev, now);
        step_sequence(slot);
    }
    return 0;
}

/* User space runs the programs below, to look at waits that are still going on. */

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
