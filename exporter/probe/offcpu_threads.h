/* Reads the threads' slots: their totals, and the waits that are still going on. */
#pragma once

#include "exporter/probe/offcpu_events.h"

int offcpu_threads_open(struct offcpu_reader *reader);
/* Gives slots to the threads that were asleep before the probe was attached. */
void offcpu_threads_adopt(struct probe *probe);
void offcpu_threads_read(struct probe *probe);

uint64_t offcpu_clock_ns(const struct probe *probe);
/* The enum wait_reason of a slot's open wait, or -1 if that ended while it was being looked at. */
int offcpu_open_reason(struct probe *probe, uint32_t index, const struct thread_slot *slot);
