/* The cgroup that `exec` runs its command in: a child of the caller's, so all limits still hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "mapping/cgroup_mounts.h"

/* Makes it for `job`, which must be a child of `caller`, and sets `mounts->root` to it. */
int exec_cgroup_make(struct cgroup_mounts *mounts, pid_t caller, pid_t job, struct error *error);
/* Moves a whole process, given the id of any of its threads. */
int exec_cgroup_add(const char *cgroup, pid_t pid, struct error *error);
bool exec_cgroup_is_empty(const char *cgroup);
uint64_t exec_cgroup_cpu_ns(const char *cgroup);
/* Processes that are still in it go back to the caller's cgroup, unharmed. */
void exec_cgroup_remove(const char *cgroup);
