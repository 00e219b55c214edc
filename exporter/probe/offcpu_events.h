/* Describes waits: their reason, who held the CPU, and their stacks. */
#pragma once

#include "exporter/probe/kernel_stack.h"
#include "exporter/probe/probe.h"
#include "exporter/probe/thread_slots.h"

struct offcpu_reader {
    struct thread_slots slots;
    struct thread_record *records; /* one for each slot */
    uint64_t slots_released;
    struct kernel_stacks kernel_stacks;
    struct wall_reader *wall; /* NULL when it is off */
};

extern const enum reason reason_of_wait[WAIT_REASONS];
extern const char *const remote_fs_names[FS_COUNT];

void offcpu_on_holder(struct probe *probe, const struct party_key *key,
                      const struct party_total *party, struct measures *measures);
/* Names `event` after its reason, or as stuck, and adds it. */
void offcpu_add_event(struct probe *probe, const struct wait_event *wait, bool still_waiting,
                      struct probe_event *event, struct measures *measures);
/* One that has a user stack is added only once that is named. */
void offcpu_add_named_events(struct probe *probe, bool last);
