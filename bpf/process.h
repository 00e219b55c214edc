#pragma once

#include "bpf/shared.h"

/* A tally's kind. Its first value is the count. */
enum process_change { PROCESS_STARTED, PROCESS_FAILED, PROCESS_OOM_KILLED, PROCESS_CHANGES };

struct process_event {
    struct event_header header;
    char comm[COMM_SIZE];
    __u32 pid;
    __u32 change;
    __u32 wait_status;
};
