/* Lets a few reads run at once, which bounds the server's memory. The others wait their turn. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

struct gate {
    sem_t places;
    atomic_int inside; /* those that wait too */
    atomic_uint finished;
    atomic_bool closed;
};

void gate_init(struct gate *gate);
/* False if no place came free in time, or the gate is closed. Else call gate_leave(). */
bool gate_enter(struct gate *gate);
void gate_leave(struct gate *gate);
/* Turns away those that wait and all later ones. True once it is empty. */
bool gate_close(struct gate *gate);
