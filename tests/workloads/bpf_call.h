/* bpf(), for workloads that stand for other tools. A failure ends the program. */
#pragma once

#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BPF(command, ...) call_bpf(command, &(union bpf_attr){__VA_ARGS__})

static inline int call_bpf(int command, union bpf_attr *attr)
{
    int result = (int)syscall(SYS_bpf, command, attr, sizeof(*attr));

    if (result < 0) {
        perror("bpf");
        exit(1);
    }
    return result;
}
