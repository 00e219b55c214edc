/* The probe of bpf/signals.bpf.c, as two descriptors that need no privilege to hold and to read. */
#pragma once

#include <sys/types.h>

#include "bpf/signals.h"
#include "exporter/base/error.h"

enum { SIGNAL_WATCH_LINK, SIGNAL_WATCH_MAP, SIGNAL_WATCH_FDS };

/* The probe lasts while its link is open. The map is a struct signal_times, to mmap(). */
int signal_watch_start(const char *cgroup, pid_t supervisor, pid_t job,
                       int ret_fds[SIGNAL_WATCH_FDS], struct error *error);
