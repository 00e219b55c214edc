/*
 * The part of a queue wait that a CPU quota caused. The kernel counts both as run delay, but each
 * cgroup's queue on each CPU keeps a clock of the time that it or an ancestor was throttled, under
 * the v1 and the v2 controller alike.
 */
#pragma once

#include "bpf/base.bpf.h"
#include "bpf/offcpu.h"

#define USUAL_PERIOD_NS (100 * NS_PER_MS)

struct throttle_interval {
    __u64 start, end; /* by the queue's PELT clock */
    __u64 total;
    __u64 previous_end;
    __u64 length;
};

BPF_TABLE(last_throttles, BPF_MAP_TYPE_LRU_HASH, __u64, struct throttle_interval, 1024, 0);

static __always_inline bool throttles_each_task(void)
{
    return bpf_core_field_exists(((struct task_struct *)0)->throttled);
}

static __always_inline bool has_own_throttle_clock(void)
{
    return bpf_core_field_exists(((struct cfs_rq *)0)->throttled_clock_self_time);
}

/* For a task that leaves the CPU while still ready to run. Returns its enum thread_state. */
static __always_inline __u8 note_preemption(struct thread_slot *slot, struct task_struct *task,
                                            __u64 now)
{
    struct cfs_rq *queue = task->se.cfs_rq;

    slot->cfs_rq = (__u64)queue;
    if (has_own_throttle_clock()) {
        __u64 open_since = queue->throttled_clock_self;
        slot->throttle_clock_ns =
            queue->throttled_clock_self_time + (open_since ? elapsed(open_since, now) : 0);
    } else {
        slot->throttle_clock_ns = queue->throttled_clock_pelt_time;
    }
    if (throttles_each_task())
        return task->throttled ? THREAD_THROTTLED : THREAD_QUEUED;
    return queue->throttle_count ? THREAD_THROTTLED : THREAD_QUEUED;
}

static __always_inline __u64 throttled_since_preemption(const struct thread_slot *slot)
{
    struct cfs_rq *queue = (struct cfs_rq *)slot->cfs_rq;
    __u64 clock = has_own_throttle_clock() ? BPF_CORE_READ(queue, throttled_clock_self_time)
                                           : BPF_CORE_READ(queue, throttled_clock_pelt_time);

    return elapsed(slot->throttle_clock_ns, clock);
}

/*
 * A task woken into a throttled queue has no reading from when its wait began. The queue keeps the
 * start of its last throttle, and the growth of its clock since it was last seen gives the end.
 */
static __noinline __u64 overlap_with_last_throttle(struct cfs_rq *queue, __u64 queued_ns)
{
    __u64 now = queue->rq->clock_pelt - queue->rq->lost_idle_time;
    struct throttle_interval last = {.start = queue->throttled_clock_pelt,
                                     .total = queue->throttled_clock_pelt_time};
    __u64 key = (__u64)queue;
    struct throttle_interval *seen = bpf_map_lookup_elem(&last_throttles, &key);

    if (seen && seen->total == last.total) {
        last = *seen;
    } else {
        last.length = seen ? elapsed(seen->total, last.total) : MIN(last.total, USUAL_PERIOD_NS);
        last.end = MIN(last.start + last.length, now);
        last.previous_end = seen ? seen->end : last.start;
        bpf_map_update_elem(&last_throttles, &key, &last, BPF_ANY);
    }
    /* A wait of several periods was throttled in the earlier ones as in the last. */
    __u64 began = now - queued_ns, period = elapsed(last.previous_end, last.end);
    __u64 percent = period ? MIN(100 * last.length / period, 100) : 0;
    return elapsed(MAX(last.start, began), last.end) +
           elapsed(began, last.previous_end) * percent / 100;
}

static __always_inline __u64 throttled_part(const struct thread_slot *slot,
                                            struct task_struct *task, __u64 queued_ns)
{
    struct cfs_rq *queue = task->se.cfs_rq;
    __u64 throttled_ns = 0;

    if (slot->state == THREAD_THROTTLED)
        throttled_ns = throttled_since_preemption(slot);
    if (throttles_each_task() || queued_ns <= BRIEF_WAIT_NS || !queue->throttled_clock_pelt_time)
        return MIN(throttled_ns, queued_ns);

    /* Before 6.18 a quota also holds tasks that were queued or asleep when it ran out. */
    __u64 overlap_ns = overlap_with_last_throttle(queue, queued_ns);
    if (slot->state == THREAD_QUEUED && slot->cfs_rq)
        throttled_ns = throttled_since_preemption(slot);
    return MIN(MAX(throttled_ns, overlap_ns), queued_ns);
}
