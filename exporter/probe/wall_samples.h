/* Turns what the wall account's hooks send into the threads' histories. */
#pragma once

#include "exporter/probe/wall_threads.h"

/* A ring's callback, for a struct probe. */
int wall_on_sample(void *context, void *sample, size_t size);
void wall_add_wait(const struct probe *probe, struct wall_thread *thread,
                   const struct wait_sample *wait, bool is_open);
