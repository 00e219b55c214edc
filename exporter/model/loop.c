#include "exporter/model/loop.h"

#include <string.h>

/* A thread is at work if it ran or was stalled for this part of the window. */
enum { LEAST_BUSY_FRACTION = 50 };

static uint64_t busy_ns(const struct loop_thread *thread)
{
    uint64_t sum = 0;

    for (int i = 0; i <= STALL_COUNT; i++)
        sum += thread->times[i];
    return sum;
}

static void remove_at(struct loop_candidates *candidates, size_t at)
{
    struct loop_thread *threads = candidates->threads;

    memmove(&threads[at], &threads[at + 1], (--candidates->count - at) * sizeof(*threads));
}

void loop_offer(struct loop_candidates *candidates, const struct loop_thread *thread)
{
    struct loop_thread *threads = candidates->threads;
    size_t at = 0;

    while (at < candidates->count && threads[at].birth_order < thread->birth_order)
        at++;
    if (at > 0 && busy_ns(&threads[at - 1]) >= busy_ns(thread))
        return;
    while (at < candidates->count && (threads[at].birth_order == thread->birth_order ||
                                      busy_ns(&threads[at]) <= busy_ns(thread)))
        remove_at(candidates, at);
    memmove(&threads[at + 1], &threads[at], (candidates->count++ - at) * sizeof(*threads));
    threads[at] = *thread;

    /* The oldest is no loss if it is idle beside the busiest; else the youngest is. */
    if (candidates->count > LOOP_MAX_CANDIDATES) {
        bool idle =
            busy_ns(&threads[0]) < busy_ns(&threads[LOOP_MAX_CANDIDATES]) / LEAST_BUSY_FRACTION;
        remove_at(candidates, idle ? 0 : LOOP_MAX_CANDIDATES);
    }
}

void loop_merge(struct loop_candidates *into, const struct loop_candidates *from)
{
    for (size_t i = 0; i < from->count; i++)
        loop_offer(into, &from->threads[i]);
}

const struct loop_thread *loop_choose(const struct loop_candidates *candidates, uint64_t window_ns)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (busy_ns(&candidates->threads[i]) >= window_ns / LEAST_BUSY_FRACTION)
            return &candidates->threads[i];
    return NULL;
}
