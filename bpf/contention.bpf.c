/*
 * Says at once when a protected workload has queued past its target behind one that yields. Each
 * CPU keeps the last turns that yielding workloads had on it, and a wait is laid over those, so
 * time behind the waiter's own threads or behind anything else is blamed on nobody.
 *
 * Blind spot: of a wait that moved between CPUs, only the part on the last one is seen.
 */
#include "bpf/contention.h"
#include "bpf/base.bpf.h"

#define KEPT_TURNS 8
#define SHORTEST_TURN_NS 50000
#define REPORT_INTERVAL_NS (5 * NS_PER_MS)
/* More CPU is of no use to a workload that runs out of its quota. */
#define AFTER_THROTTLE_NS NS_PER_S

/* A cgroup's unbroken time on a CPU, whichever of its threads ran. */
struct turn {
    __u64 workload, start_ns, end_ns;
};

struct cpu_history {
    struct turn turns[KEPT_TURNS];
    __u64 turn_count;
    __u64 turn_start_ns;
    __u64 blamed_until_ns; /* a turn counts once, however many threads waited through it */
};

BPF_TABLE(workloads, BPF_MAP_TYPE_HASH, __u64, struct contender, CONTENTION_MAX_WORKLOADS, 0);
BPF_TABLE(histories, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct cpu_history, 1, 0);
/* By queue, its clock when last seen; and by cgroup, so that a sidecar's quota is its own. */
BPF_TABLE(throttle_clocks, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 8192, 0);
BPF_TABLE(throttled_at, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 4096, 0);

#include "bpf/workload.bpf.h"

static __always_inline void end_turn(struct cpu_history *cpu, struct cgroup *cgroup, __u64 now)
{
    __u64 start_ns = cpu->turn_start_ns;

    cpu->turn_start_ns = now;
    if (!start_ns || elapsed(start_ns, now) < SHORTEST_TURN_NS || !watched_id(cgroup))
        return;
    __u64 id = workload_of(cgroup);
    const struct contender *workload = bpf_map_lookup_elem(&workloads, &id);
    if (workload && !workload->target_ns)
        cpu->turns[cpu->turn_count++ % KEPT_TURNS] = (struct turn){id, start_ns, now};
}

/* Whether a quota has held the queue since it was last looked at: its own, or an ancestor's. */
static __always_inline bool was_throttled(struct cfs_rq *queue)
{
    __u64 key = (__u64)queue, clock = queue->throttled_clock_pelt_time;

    if (bpf_core_field_exists(queue->throttled_clock_self_time))
        clock += queue->throttled_clock_self_time;
    if (!clock)
        return false;
    const __u64 *seen = bpf_map_lookup_elem(&throttle_clocks, &key);
    if (seen && *seen == clock)
        return false;
    bpf_map_update_elem(&throttle_clocks, &key, &clock, BPF_ANY);
    return true;
}

static __always_inline bool is_bound_by_quota(struct task_struct *task, __u64 now)
{
    __u64 cgroup = task->cgroups->dfl_cgrp->kn->id;

    if (was_throttled(task->se.cfs_rq)) {
        bpf_map_update_elem(&throttled_at, &cgroup, &now, BPF_ANY);
        return true;
    }
    const __u64 *seen_ns = bpf_map_lookup_elem(&throttled_at, &cgroup);
    return seen_ns && elapsed(*seen_ns, now) < AFTER_THROTTLE_NS;
}

static __always_inline void report(struct contention_event *event, __u64 held_ns, __u64 now)
{
    struct contender *holder = bpf_map_lookup_elem(&workloads, &event->holder);

    if (!holder)
        return;
    __sync_fetch_and_add(&holder->held_ns, held_ns);
    if (elapsed(holder->reported_ns, now) < REPORT_INTERVAL_NS)
        return;
    holder->reported_ns = now;
    event->held_ns = holder->held_ns;
    if (bpf_ringbuf_output(&events, event, sizeof(*event), 0))
        count_loss(LOSS_RING_FULL);
}

/* Not static, so that the verifier checks it once instead of along each path of the caller. */
__noinline __u64 overlap_ns(const struct turn *turn, __u64 since_ns)
{
    return turn ? elapsed(MAX(turn->start_ns, since_ns), turn->end_ns) : 0;
}

static __always_inline void judge_wait(struct cpu_history *cpu, struct task_struct *task,
                                       __u64 wait_ns, __u64 now)
{
    struct contention_event event = {workload_of(task->cgroups->dfl_cgrp), .wait_ns = wait_ns};
    struct contender *waiter = bpf_map_lookup_elem(&workloads, &event.waiter);
    __u64 since_ns = MAX(now - wait_ns, cpu->blamed_until_ns), held_ns = 0, longest_ns = 0;

    if (!waiter || !waiter->target_ns || is_bound_by_quota(task, now))
        return;
    for (int i = 0; i < KEPT_TURNS; i++) {
        __u64 ns = overlap_ns(&cpu->turns[i], since_ns);
        held_ns += ns;
        if (ns > longest_ns) {
            longest_ns = ns;
            event.holder = cpu->turns[i].workload;
        }
    }
    /* Under a third: the wait was chiefly for something that restraint would not move. */
    if (held_ns <= waiter->target_ns || 3 * held_ns < wait_ns)
        return;
    cpu->blamed_until_ns = now;
    report(&event, held_ns, now);
}

SEC("tp_btf/sched_switch")
int rp_contention(__u64 *ctx)
{
    struct task_struct *prev = (struct task_struct *)ctx[1], *next = (struct task_struct *)ctx[2];
    struct cgroup *leaving = prev->cgroups->dfl_cgrp, *coming = next->cgroups->dfl_cgrp;
    __u64 now = prev->se.cfs_rq->rq->clock, queued_at = next->sched_info.last_queued;
    __u32 zero = 0;
    struct cpu_history *cpu = bpf_map_lookup_elem(&histories, &zero);

    if (!cpu)
        return 0;
    if (leaving->kn->id != coming->kn->id)
        end_turn(cpu, leaving, now);
    if (queued_at && elapsed(queued_at, now) > config.slow_ns && watched_id(coming))
        judge_wait(cpu, next, now - queued_at, now);
    return 0;
}
