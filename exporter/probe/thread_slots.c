#include "exporter/probe/thread_slots.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { SLOTS_MAPPED_AT_ONCE = 1024, MAX_TRIES = 1000 };

int thread_slots_open(struct thread_slots *slots, int array_fd, int free_fd, uint32_t capacity)
{
    *slots = (struct thread_slots){array_fd, free_fd, capacity, .end = 1};
    /* A stack, so the kernel takes new slots in rising order and freed ones before those. */
    for (uint32_t index = capacity - 1; index > 0; index--)
        if (bpf_map_update_elem(free_fd, NULL, &index, BPF_ANY) < 0)
            return -errno;
    return 0;
}

void thread_slots_done(struct thread_slots *slots)
{
    if (slots->mapped)
        munmap(slots->mapped, slots->mapped_count * sizeof(*slots->mapped));
    slots->mapped = NULL;
}

static bool map_more(struct thread_slots *slots)
{
    uint32_t count = MIN(slots->mapped_count + SLOTS_MAPPED_AT_ONCE, slots->capacity);
    void *mapped = mmap(NULL, count * sizeof(*slots->mapped), PROT_READ | PROT_WRITE, MAP_SHARED,
                        slots->array_fd, 0);

    if (mapped == MAP_FAILED)
        return false;
    thread_slots_done(slots);
    slots->mapped = mapped;
    slots->mapped_count = count;
    return true;
}

void thread_slots_extend(struct thread_slots *slots)
{
    while (slots->end < slots->capacity && (slots->end < slots->mapped_count || map_more(slots)) &&
           slots->mapped[slots->end].state != THREAD_UNUSED)
        slots->end++;
}

bool thread_slots_copy(const struct thread_slots *slots, uint32_t index,
                       struct thread_slot *ret_slot)
{
    const volatile struct thread_slot *slot = &slots->mapped[index];

    for (int tries = 0; tries < MAX_TRIES && slot->state != THREAD_UNUSED; tries++) {
        __u16 sequence = slot->sequence;
        __u8 state = slot->state;

        atomic_thread_fence(memory_order_acquire);
        memcpy(ret_slot, (const void *)slot, sizeof(*ret_slot));
        atomic_thread_fence(memory_order_acquire);
        if (sequence % 2 == 0 && slot->sequence == sequence && ret_slot->state == state)
            return true;
    }
    return false;
}

void thread_slots_release(struct thread_slots *slots, uint32_t index)
{
    memset(&slots->mapped[index], 0, sizeof(*slots->mapped));
    bpf_map_update_elem(slots->free_fd, NULL, &index, BPF_ANY);
}
