#include "exporter/cli/caller.h"

#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool read_id(const char *variable, unsigned *ret_id)
{
    const char *text = getenv(variable);
    char *end;
    unsigned long id = strtoul(text ?: "", &end, 10);

    if (!text || end == text || *end || id >= UINT32_MAX)
        return false;
    *ret_id = id;
    return true;
}

void caller_find(struct caller *ret_caller)
{
    struct caller caller = {.uid = getuid(), .gid = getgid()};

    caller.through_sudo = caller.uid == 0 && read_id("SUDO_UID", &caller.uid) && caller.uid != 0;
    const struct passwd *account = getpwuid(caller.uid);
    if (caller.through_sudo && !read_id("SUDO_GID", &caller.gid))
        caller.gid = account ? account->pw_gid : caller.uid;
    const char *home = caller.through_sudo ? NULL : getenv("HOME");
    if (!home || home[0] != '/')
        home = account ? account->pw_dir : "";

    snprintf(caller.name, sizeof(caller.name), "%s", account ? account->pw_name : "");
    snprintf(caller.home, sizeof(caller.home), "%s", home);
    /* Service accounts often name a home that does not exist. */
    if (access(home, F_OK) == 0)
        snprintf(caller.store, sizeof(caller.store), "%s/.local/state/runprobe", caller.home);
    else
        strcpy(caller.store, AGENT_STORE);
    *ret_caller = caller;
}

void store_choice_make(const char *given, struct store_choice *choice)
{
    *choice = (struct store_choice){.dirs = {given}};
    if (given)
        return;
    caller_find(&choice->caller);
    choice->dirs[0] = choice->caller.store;
    if (strcmp(choice->caller.store, AGENT_STORE) != 0 && access(AGENT_STORE, R_OK | X_OK) == 0)
        choice->dirs[1] = AGENT_STORE;
}
