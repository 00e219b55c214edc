#pragma once

#include "bpf/shared.h"

#define SYSCALL_NUMBERS 1024

/* A tally's kind is the call's number, and its detail the errno or 0. Its first value is the time.
 */
struct syscalls_config {
    __u8 is_chosen[SYSCALL_NUMBERS];
};
