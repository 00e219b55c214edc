/* The person at the keyboard, who under sudo is not this process's user, and their store. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define AGENT_STORE "/var/lib/runprobe"

struct caller {
    bool through_sudo;
    uid_t uid;
    gid_t gid;
    char name[LOGIN_NAME_MAX]; /* "" for a user that has no account */
    char home[PATH_MAX / 2];
    char store[PATH_MAX];
};

void caller_find(struct caller *ret_caller);

/* Where a reader looks: the store that was given, or else the caller's and the agent's. */
struct store_choice {
    struct caller caller;
    const char *dirs[3]; /* NULL-terminated */
};

void store_choice_make(const char *given, struct store_choice *choice);
