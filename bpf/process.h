#pragma once

#include "bpf/shared.h"

/* A tally's kind. Its first value is the count. */
enum process_change { PROCESS_STARTED, PROCESS_FAILED, PROCESS_OOM_KILLED, PROCESS_CHANGES };
#define PROCESS_FORKS 1 /* the second value of PROCESS_STARTED */

#define STATUS_SIGNAL_MASK 0x7f
#define STATUS_SIGKILL 9
#define STATUS_SIGPIPE 13

/* Scripts fail and break pipes all the time, which must not hide a crash from the rate limit. */
static inline __attribute__((always_inline)) __u32 exit_severity(__u32 wait_status)
{
    __u32 signal = wait_status & STATUS_SIGNAL_MASK;

    return signal == STATUS_SIGPIPE ? 0 : signal ? 2 : wait_status != 0;
}

struct executable {
    char name[256];
};

struct process_event {
    struct event_header header;
    struct executable executable; /* "" if it is not known */
    char comm[COMM_SIZE];
    __u32 pid;
    __u32 change;
    __u32 wait_status;
};
