/* What the wall account's hooks send, and the instants at which they look. Compiled for both. */
#pragma once

#include "bpf/keys.h"
#include "bpf/rank_variables.h"

#define TICK_SHIFT 24 /* 16.8 ms at level 0, and twice that for each level */
#define MAX_TICK_LEVEL 8
#define TICKS_OFF 0xff

/*
 * Each period has one tick, at a place that looks random, so that no job keeps step with it. A
 * level's ticks are among those of the level below, so threads need not all be at one level.
 */
static inline __attribute__((always_inline)) __u64 tick_in_period(__u64 period, __u64 level)
{
    for (__u64 step = MAX_TICK_LEVEL; step > 0; step--)
        if (step <= level)
            period = 2 * period + (scramble(8 * period + step) & 1);
    return period << TICK_SHIFT | (scramble(8 * period) & ((1 << TICK_SHIFT) - 1));
}

static inline __attribute__((always_inline)) __u64 tick_after(__u64 ns, __u64 level)
{
    __u64 period = ns >> (TICK_SHIFT + level), tick = tick_in_period(period, level);

    return tick > ns ? tick : tick_in_period(period + 1, level);
}

struct wall_config {
    __u64 enabled;
    __u64 reads_user_memory;
    __u64 finds_mappings; /* 5.17 */
    __u64 jiffy_ns;
};

/* What one CPU has spent on samples. */
struct stopwatch {
    __u64 started_ns, total_ns;
};

enum woken_by { WOKEN_UNSEEN, WOKEN_BY_TASK, WOKEN_BY_TIMER, WOKEN_BY_INTERRUPT, WOKEN_BY_SIGNAL };

/* The wall account's part of a thread's slot. */
struct trail {
    __u64 next_tick_ns;
    __u64 waker_cgroup;
    __u32 waker; /* also for an interrupt that came during its system call, as on loopback */
    __u8 woken_by;
    __u8 level; /* written by user space */
    __u8 debt;  /* in ticks, for looks at its stack */
    __u8 records_lost;
    __u32 spot : 30; /* of its sleep: a hash of where its innermost Python frame is, and stands */
    __u32 was_looked_at : 1;
    __u32 timed_out : 1;     /* in the last sleep that was sent, which it may be trying again */
    __u16 seen_running;      /* the low bits of the tick's period */
    __u8 user_us, system_us; /* the low bits, at the last timer */
    __u32 pid;
    __u32 parent : 24;
    __u32 is_no_loop : 8; /* written by user space */
    __u64 born_ns;
    __u64 parent_cpu_ns; /* at that time */
};

enum sample_type {
    SAMPLE_WAIT,
    SAMPLE_END,
    SAMPLE_PLACE,
    SAMPLE_CODE,
    SAMPLE_MAPPING,
    SAMPLE_TURN,
    SAMPLE_RANK,
};

struct sample_header {
    __u32 type;
    __u32 tid;
    __u64 cgroup;
    __u64 time_ns; /* by the scheduler's clock; for a wait, when it began */
};

enum target_kind {
    TARGET_NONE,
    TARGET_LOCAL, /* a pipe, a Unix socket, an eventfd */
    TARGET_DEVICE,
    TARGET_LISTENER,
    TARGET_TCP,
    TARGET_UDP,
};

enum target_flag {
    TARGET_CONNECTING = 1,
    TARGET_NEW = 2, /* it has sent no more than a handshake and a request */
    TARGET_NODELAY = 4,
    TARGET_ACK_WAS_DELAYED = 8, /* its own, until just now */
    TARGET_LOOPBACK = 16,
    TARGET_WAS_UP = 32,
    TARGET_READY = 64,
    TARGET_OWED_REPLY = 128,
};

/* What a sleeper waits on, as it is at the wait's end. */
struct wait_target {
    __s32 call;
    __u32 signature;      /* the same for waits at one place in native code */
    __u32 first_argument; /* its low half */
    struct endpoint peer;
    __u16 local_port;
    __u16 listening_port; /* of any socket among those that it polls */
    __u32 retransmitted, out_of_order, segments_in;
    __u32 sent_ago; /* in jiffies */
    __u32 round_trip_us;
    __u8 kind, flags;
};

/* Asleep from the header's time, then throttled, then queued. */
struct wait_sample {
    struct sample_header header;
    __u64 woke_ns, unthrottled_ns, end_ns;
    __u64 cpu_ns; /* the thread's, so far */
    __u64 waker_cgroup, holder_cgroup;
    __u32 waker, spot;
    __u16 cpus; /* that it may use */
    __u8 woken_by, reason, holder;
    __u8 covers_tick; /* else its stack was read, or it followed a timeout */
    struct wait_target target;
};

struct end_sample {
    struct sample_header header;
    __u32 wait_status;
};

/* The header names the process. */
struct rank_sample {
    struct sample_header header;
    __u32 variable, rank;
};

#define NATIVE_FRAMES 6
#define PYTHON_FRAMES 256

enum place_flag { PLACE_RUNNING = 1, PLACE_IN_KERNEL = 2, PLACE_GC = 4, PLACE_GIL = 8 };

struct python_frame {
    __u64 code;
    __u64 instruction; /* in bytes */
};

/* Where a thread is as it runs, or as it goes to sleep. Sent up to its last Python frame. */
struct place_sample {
    struct sample_header header;
    __u64 space; /* names the address space */
    __s32 call;
    __u32 flags;
    __u64 first_argument;
    __u64 native[NATIVE_FRAMES]; /* the instruction, then what may be its callers */
    struct python_frame python[PYTHON_FRAMES];
};

/* For each frame: its outermost `for` loops, and then the frame itself. */
#define TURN_COUNTERS 4
#define FRAME_COUNTER (TURN_COUNTERS - 1)

/* A Python loop went round, by the header's time. */
struct turn_sample {
    struct sample_header header;
    __u64 code, length_ns;
    __u16 least, most; /* of the instructions that its frame was seen at, in pairs of bytes */
    __u16 turns;
    __u8 order;    /* its frame's depth times TURN_COUNTERS, plus its counter */
    __u8 is_first; /* so its length is unknown */
};

#define CODE_TEXT_SIZE 256
#define LINE_TABLE_SIZE 8192

/* The end of a Python string. */
struct code_text {
    __u32 length, width;
    __u8 characters[CODE_TEXT_SIZE];
};

/* Sent before the first place that has it, up to the end of its line table. */
struct code_sample {
    struct sample_header header;
    __u64 code;
    __u32 minor_version, first_line;
    struct code_text name, file;
    __u8 line_table[LINE_TABLE_SIZE];
};

struct mapping_sample {
    struct sample_header header;
    __u64 space, start, end;
    char name[48]; /* empty without a file */
};
