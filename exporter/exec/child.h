/* The job's process: forked before it is recorded, and held until it is. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "exporter/base/error.h"

struct exec_child {
    pid_t pid;
    int gate_fd; /* closing it unopened makes the child exit */
};

/* Becomes the command. If it cannot, says why and returns a shell's status for that, 126 or 127. */
int exec_in_place(char **command);

int exec_child_fork(char **command, struct exec_child *ret_child, struct error *error);
/* Lets the command start. False if it could not: the child then exits with that status. */
bool exec_child_release(struct exec_child *child);
/* For a child that was never released. */
void exec_child_abandon(struct exec_child *child);
