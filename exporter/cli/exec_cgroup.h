/* The cgroup that `exec` runs its command in: a child of the caller's, so all limits still hold. */
#pragma once

#include <sys/types.h>

#include "mapping/cgroup_mounts.h"

/* Makes it, and sets `mounts->root` to it. */
int exec_cgroup_make(struct cgroup_mounts *mounts, struct error *error);
int exec_cgroup_add(const char *cgroup, pid_t pid, struct error *error);
/* Processes that outlive the command go back to the caller's cgroup, unharmed. */
void exec_cgroup_remove(const char *cgroup);
