/* The kernel's array of thread slots, mapped only as far as it has been used. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/offcpu.h"

struct thread_slots {
    int array_fd, free_fd;
    uint32_t capacity;
    uint32_t end; /* slots from 1 to before this have been handed out */
    struct thread_slot *mapped;
    uint32_t mapped_count;
};

/* Offers every slot to the kernel. */
int thread_slots_open(struct thread_slots *slots, int array_fd, int free_fd, uint32_t capacity);
void thread_slots_done(struct thread_slots *slots);
/* Moves `end` past the slots that the kernel has begun to use. */
void thread_slots_extend(struct thread_slots *slots);
/* A consistent copy. False for a slot that is not in use, or that would not hold still. */
bool thread_slots_copy(const struct thread_slots *slots, uint32_t index,
                       struct thread_slot *ret_slot);
/* For a slot whose thread is gone, once it has been read. */
void thread_slots_release(struct thread_slots *slots, uint32_t index);
