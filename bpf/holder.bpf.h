/*
 * Who had the CPU that a thread queued for. A whole wait goes to one holder: the last task that
 * kept the CPU for a while during it, or else the very last. The very last alone would blame
 * whatever wakes often, since each of its brief turns ends in a new choice by the scheduler.
 */
#pragma once

#include "bpf/offcpu.h"
#include "bpf/tally.bpf.h"

#define LONG_TURN_NS 200000

struct turn {
    __u64 end_ns;
    __u64 cgroup;
    __u64 kind; /* HOLDER_NONE, HOLDER_KERNEL, or HOLDER_UNNAMED for any other */
    char comm[COMM_SIZE];
};

BPF_TABLE(last_long_turn, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct turn, 1, 0);

static __always_inline void describe_turn(struct turn *turn, struct task_struct *task, __u64 now)
{
    turn->end_ns = now;
    turn->cgroup = task->cgroups->dfl_cgrp->kn->id;
    turn->kind = !task->pid                 ? HOLDER_NONE
                 : task->flags & PF_KTHREAD ? HOLDER_KERNEL
                                            : HOLDER_UNNAMED;
    copy_comm(turn->comm, task->group_leader->comm);
}

static __always_inline void note_turn(struct task_struct *task, __u64 now)
{
    __u32 zero = 0;

    if (now - task->sched_info.last_arrival < LONG_TURN_NS || !task->pid)
        return;
    struct turn *turn = bpf_map_lookup_elem(&last_long_turn, &zero);
    if (turn)
        describe_turn(turn, task, now);
}

/* Fills `holder`, whose kind is then where the wait was counted. */
static __always_inline void charge_holder(struct thread_slot *slot, struct task_struct *last,
                                          __u64 ns, __u64 now, struct turn *holder)
{
    __u32 zero = 0;
    const struct turn *long_turn = bpf_map_lookup_elem(&last_long_turn, &zero);

    describe_turn(holder, last, now);
    barrier(); /* else clang merges the two copies into loads that the verifier cannot type */
    if (long_turn && now - long_turn->end_ns < ns)
        *holder = *long_turn;
    if (holder->kind == HOLDER_UNNAMED && holder->cgroup == slot->cgroup) {
        holder->kind = HOLDER_OWN_CGROUP;
    } else if (holder->kind == HOLDER_UNNAMED) {
        struct party_total *party =
            party_add(&(struct party_key){slot->cgroup, {holder->cgroup, 0}}, ns);
        if (party) {
            copy_comm(party->label, holder->comm);
            holder->kind = HOLDER_SIGHTED;
        }
    }
    __u64 kind = holder->kind;
    barrier_var(kind);
    if (kind < HOLDERS_IN_SLOT)
        slot->totals.holder_ns[kind] += ns;
}
