/* Names a process's return addresses from the ELF files in its own root. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "bpf/offcpu.h"

/* Starts as {0}. */
struct user_stacks {
    pthread_t worker;
    struct naming *unfinished;
};

/*
 * Function names, innermost first, or "". The files may be on the very mount that hangs, so a
 * thread reads them and is waited for briefly; until it returns, later stacks go unnamed.
 */
void user_stack_text(struct user_stacks *stacks, int pid, const struct user_stack *stack,
                     char *text, size_t size);
