#include "exporter/base/caller.h"

#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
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
        home = account ? account->pw_dir : "/nonexistent";

    snprintf(caller.name, sizeof(caller.name), "%s", account ? account->pw_name : "");
    snprintf(caller.home, sizeof(caller.home), "%s", home);
    /* Service accounts often name a home that does not exist. */
    if (access(home, F_OK) == 0)
        snprintf(caller.store, sizeof(caller.store), "%s/.local/state/runprobe", caller.home);
    else
        strcpy(caller.store, AGENT_STORE);
    *ret_caller = caller;
}

int caller_become(const struct caller *caller, bool for_now, struct error *error)
{
    if (!caller->through_sudo)
        return 0;
    if ((geteuid() == 0 &&
         ((caller->name[0] ? initgroups(caller->name, caller->gid) : setgroups(0, NULL)) < 0 ||
          setresgid(caller->gid, caller->gid, caller->gid) < 0)) ||
        setresuid(caller->uid, caller->uid, for_now ? 0 : caller->uid) < 0)
        return error_set(error, -errno, "cannot become user %u, who called sudo: %s", caller->uid,
                         strerror(errno));
    if (caller->name[0]) {
        setenv("HOME", caller->home, true);
        setenv("USER", caller->name, true);
        setenv("LOGNAME", caller->name, true);
    }
    return 0;
}

int caller_regain_root(void)
{
    uid_t real, effective, saved;

    if (getresuid(&real, &effective, &saved) < 0 ||
        (saved == 0 && real != 0 && setresuid(0, 0, 0) < 0))
        return -errno;
    return 0;
}

int caller_of_socket(int fd, struct caller_ids *ret_ids, struct error *error)
{
    AUTO(free) gid_t *groups = calloc(NGROUPS_MAX, sizeof(*groups));
    socklen_t groups_size = NGROUPS_MAX * sizeof(*groups);
    struct ucred peer;

    if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &groups_size) < 0)
        return error_set(error, -errno, "cannot tell who the caller is: %s", strerror(errno));
    *ret_ids = (struct caller_ids){peer.pid, peer.uid, peer.gid};
    if (peer.uid == geteuid())
        return 0;
    /* setfsuid() reports a failure only by what it returns the next time. */
    caller_open_files_as(ret_ids);
    if ((uid_t)setfsuid(-1) != peer.uid || setgroups(groups_size / sizeof(*groups), groups) < 0)
        return error_set(error, -EPERM, "cannot open files as user %u", peer.uid);
    return 0;
}

void caller_open_files_as(const struct caller_ids *ids)
{
    setfsgid(ids ? ids->gid : getegid());
    setfsuid(ids ? ids->uid : geteuid());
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
