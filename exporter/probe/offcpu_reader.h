/* What the parts of the off-CPU reader share. */
#pragma once

#include "exporter/probe/kernel_stack.h"
#include "exporter/probe/probe.h"
#include "exporter/probe/thread_slots.h"
#include "exporter/probe/user_stack.h"

struct offcpu_reader {
    struct thread_slots slots;
    struct thread_record *records; /* one for each slot */
    uint64_t slots_released, readings;
    struct kernel_stacks kernel_stacks;
    struct user_stacks user_stacks;
};

extern const enum reason reason_of_wait[WAIT_REASONS];
extern const char *const remote_fs_names[FS_COUNT];

/* Reads every thread's totals, with the waits that are still going on. */
int offcpu_threads_open(struct offcpu_reader *reader);
void offcpu_threads_read(struct probe *probe, bool last);

/* Names `event` after its reason, or as stuck, and adds it. */
void offcpu_add_event(struct probe *probe, const struct wait_event *wait, bool still_waiting,
                      struct event *event, struct measures *measures);
