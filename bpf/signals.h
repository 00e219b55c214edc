#pragma once

#include <linux/types.h>

enum { SIGNAL_NUMBERS = 65 };

/* When each signal was last sent, by its number; monotonic. */
struct signal_times {
    __u64 to_supervisor[SIGNAL_NUMBERS];
    __u64 to_job[SIGNAL_NUMBERS]; /* by a third party */
};

/* The two processes of one `exec`, as their own pid namespace numbers them. */
struct signal_parties {
    __u32 pid_namespace;
    int supervisor, job;
};
