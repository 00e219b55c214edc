/* The person at the keyboard, who under sudo is not this process's user, and their store. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "exporter/base/error.h"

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
/* Under sudo, takes on their ids, groups and home. `for_now` leaves caller_regain_root() possible.
 */
int caller_become(const struct caller *caller, bool for_now, struct error *error);
/* Does nothing in a process that never was root. */
int caller_regain_root(void);

struct caller_ids {
    pid_t pid;
    uid_t uid;
    gid_t gid;
};

/* Who listens at the other end of a Unix socket. If that is not root, root takes on their groups.
 */
int caller_of_socket(int fd, struct caller_ids *ret_ids, struct error *error);
/* For this thread and those that it starts; NULL for the process's own user. */
void caller_open_files_as(const struct caller_ids *ids);

/* Where a reader looks: the store that was given, or else the caller's and the agent's. */
struct store_choice {
    struct caller caller;
    const char *dirs[3]; /* NULL-terminated */
};

void store_choice_make(const char *given, struct store_choice *choice);
