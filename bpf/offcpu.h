#pragma once

#include "bpf/calls.h"
#include "bpf/remote_fs.h"
#include "bpf/wall.h"

/* A tally's kind. The first four are the common ones, whose brief waits stay in the thread's slot.
 */
enum wait_reason {
    WAIT_RUNQUEUE,
    WAIT_SLEEP,
    WAIT_DISK,
    WAIT_BLOCKED,
    WAIT_THROTTLED,
    WAIT_REMOTE_FS, /* the tally's detail is the file system, and its first value the time */
    WAIT_MEMORY,
    WAIT_REASONS,
};
#define COMMON_REASONS 4
#define BRIEF_BUCKETS 9 /* up to 2^-10 s */
#define BRIEF_WAIT_NS 976562

/* Who had the CPU that a thread queued for. */
enum holder {
    HOLDER_NONE, /* it was idle, or the wait was no longer than a wake-up takes */
    HOLDER_OWN_CGROUP,
    HOLDER_KERNEL,
    HOLDER_UNNAMED, /* another cgroup, when there was no room for a party */
    HOLDERS_IN_SLOT,
    HOLDER_SIGHTED = HOLDERS_IN_SLOT,
};

enum thread_state {
    THREAD_UNUSED,
    THREAD_RUNNING,
    THREAD_QUEUED,
    THREAD_THROTTLED,
    THREAD_SLEEPING,
    THREAD_UNINTERRUPTIBLE,
    THREAD_GONE, /* user space reads the slot a last time and frees it */
};

struct thread_totals {
    __u64 cpu_ns;
    __u64 wait_ns[WAIT_REASONS];
    __u64 holder_ns[HOLDERS_IN_SLOT];
    __u32 brief[COMMON_REASONS][BRIEF_BUCKETS];
};

/* Written only by the CPU that switches the thread, and mapped into user space. */
struct thread_slot {
    __u16 sequence; /* odd while it is being written */
    __u8 state;
    __u8 sleep_reason; /* an enum wait_reason if its call tells, or else WAIT_REASONS */
    __u32 tid;
    __u64 task;
    __u64 cgroup;
    __u64 since_ns; /* the last switch, by the scheduler's clock */
    __u64 runtime_ns;
    __u64 run_delay_ns;
    char comm[COMM_SIZE];
    struct thread_totals totals;
    __u64 throttle_clock_ns;
    __u64 cfs_rq;
    struct trail trail;
    __u32 io_bytes, io_ms; /* the low halves, at its last wait for asynchronous I/O that had more */
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct thread_slot) == 384, "a slot is six cache lines");

struct offcpu_config {
    __u64 has_prev_state; /* 5.18: sched_switch passes the state, which a wake-up can overwrite */
    __u64 user_stacks;
    __u64 fences; /* the CPU reorders stores, and the kernel can compile an exchange for it */
};

#define KERNEL_FRAMES 24
#define USER_FRAMES 16
#define STACK_TOP_WORDS 64

struct user_stack {
    __u64 frames[USER_FRAMES];
};

/* What is known of a wait, and what is concluded from it. Stacks end at a zero. */
struct wait_evidence {
    __u64 task;
    __u64 frames[KERNEL_FRAMES];
    __u64 stack_top[STACK_TOP_WORDS];
    __u32 state;
    __u32 reason;
    __u32 fs;
    __u32 pid;
};

struct wait_event {
    struct event_header header;
    char comm[COMM_SIZE];
    char holder_comm[COMM_SIZE];
    __u64 holder_cgroup;
    __u32 pid, tid;
    __u32 reason, fs, holder;
    __u64 frames[KERNEL_FRAMES];
    struct user_stack user;
};

#define INSPECTED_WORDS 512

/* What the programs that user space runs hand back. */
struct inspection {
    __u64 clock_ns;
    __u64 stack_address, frame_pointer; /* arm64 */
    __u64 stack[INSPECTED_WORDS];
    __u8 code_before[8];
    char symbol[96];
    struct wait_evidence evidence;
    struct wait_target target;
    __u64 runtime_ns, cpus;
    __u64 next_task; /* of a walk through all tasks; 0 at its start and its end */
};
