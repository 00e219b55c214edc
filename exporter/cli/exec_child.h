/* The command's process: forked before any thread or probe exists, and held until they do. */
#pragma once

#include "exporter/base/error.h"
#include "exporter/cli/caller.h"

struct exec_child {
    pid_t pid;
    int gate_fd; /* closing it unopened makes the child exit */
};

int exec_child_fork(char **command, const struct caller *caller, struct exec_child *ret_child,
                    struct error *error);
/* Lets the command start. If it cannot, returns a shell's status for that, 126 or 127; else 0. */
int exec_child_release(struct exec_child *child, const char *name, struct error *error);
/* For a child that was never released, or that could not start. */
void exec_child_abandon(struct exec_child *child);
