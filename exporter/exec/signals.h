/* Stands in for the job towards whoever started `exec`: signals go in, and stops and deaths come
 * out. */
#pragma once

#include <sys/types.h>

#include "exporter/probe/signal_watch.h"

/* Returns the job's wait status. Every signal must be blocked, and SIGCHLD not ignored. */
int exec_supervise(pid_t job, const volatile struct signal_times *times);
/* Dies of the signal that the job died of. Else returns the status to exit with. */
int exec_end_like(int wait_status);
/* As a shell gives it. */
int exec_status_of(int wait_status);
