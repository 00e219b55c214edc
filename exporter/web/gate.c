#include "exporter/web/gate.h"

#include <errno.h>
#include <malloc.h>
#include <time.h>
#include <unistd.h>

enum { MAX_READS = 4, PATIENCE_S = 15, MAX_WAIT_S = 60, LARGE_BLOCK_BYTES = 2 << 20 };

void gate_init(struct gate *gate)
{
    sem_init(&gate->places, 0, MAX_READS);
    /* Or glibc raises this to the largest reply, and keeps that much for each of many threads. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
}

/* A queue that moves is worth waiting in, and one behind a backend that hangs is not. */
static bool await_place(struct gate *gate)
{
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    for (int waited_s = 0; waited_s < MAX_WAIT_S; waited_s += PATIENCE_S) {
        unsigned finished = gate->finished;

        deadline.tv_sec += PATIENCE_S;
        if (TEMP_FAILURE_RETRY(sem_clockwait(&gate->places, CLOCK_MONOTONIC, &deadline)) == 0)
            return true;
        if (finished == gate->finished)
            break;
    }
    return false;
}

bool gate_enter(struct gate *gate)
{
    gate->inside++;
    if (!await_place(gate)) {
        gate->inside--;
        return false;
    }
    bool closed = gate->closed;
    if (closed)
        gate_leave(gate);
    return !closed;
}

void gate_leave(struct gate *gate)
{
    malloc_trim(0);
    gate->finished++;
    sem_post(&gate->places);
    gate->inside--;
}

bool gate_close(struct gate *gate)
{
    gate->closed = true;
    /* Each that is turned away passes this place on. */
    sem_post(&gate->places);
    return gate->inside == 0;
}
