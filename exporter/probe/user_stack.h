/*
 * Names a process's return addresses from the ELF files in its own root. Those may be on the very
 * mount that hangs, so a thread reads them, and the events wait for it in a queue.
 */
#pragma once

#include "bpf/offcpu.h"
#include "exporter/model/probe_event.h"

enum { STACK_TEXT_SIZE = 768 };

/* Copies the event. False if the queue is full. */
bool user_stack_submit(const struct probe_event *event, const struct wait_event *wait);
/*
 * The oldest event, once it has its runprobe.stack.user or has waited half a second for it. False
 * if there is none. Only with `wait` does it block.
 */
bool user_stack_collect(bool wait, struct probe_event *ret_event, uint64_t *ret_cgroup);
