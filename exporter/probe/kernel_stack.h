/* Names kernel addresses, and finds the stack of a thread that is still waiting. */
#pragma once

#include <stddef.h>

#include "bpf/offcpu.h"

struct offcpu_bpf;

/* Starts as {skeleton}. */
struct kernel_stacks {
    const struct offcpu_bpf *skeleton;
    struct kernel_symbol *symbols;
};

/* Function names, innermost first: "callee < caller". */
void kernel_stack_text(struct kernel_stacks *stacks, const __u64 frames[KERNEL_FRAMES], char *text,
                       size_t size);
/* Leaves out the scheduler's own frames, as the kernel does. */
void kernel_stack_of_waiter(struct kernel_stacks *stacks, __u64 task, __u64 frames[KERNEL_FRAMES]);
void kernel_stacks_done(struct kernel_stacks *stacks);
