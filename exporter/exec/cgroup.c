#include "exporter/exec/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"

#define PREFIX "runprobe-exec-"

enum { REMOVAL_TRIES = 100, REMOVAL_PAUSE_US = 10000 };

DEFINE_AUTO(DIR *, closedir)
DEFINE_AUTO(FTS *, fts_close)

/* Not cgroup.procs, which a threaded cgroup refuses to list. */
static FILE *open_threads(const char *cgroup)
{
    char path[PATH_MAX + 16];

    snprintf(path, sizeof(path), "%s/cgroup.threads", cgroup);
    return fopen(path, "re");
}

static bool holds_process(const char *cgroup, pid_t wanted)
{
    AUTO(fclose) FILE *threads = open_threads(cgroup);

    for (int tid; threads && fscanf(threads, "%d", &tid) == 1;)
        if (tid == wanted)
            return true;
    return false;
}

static void empty_and_remove(const char *cgroup, const char *refuge)
{
    char *roots[] = {(char *)cgroup, NULL};
    AUTO(fts_close) FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);

    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_DP)
            continue;
        AUTO(fclose) FILE *threads = open_threads(entry->fts_path);
        for (int tid; threads && fscanf(threads, "%d", &tid) == 1;)
            if (tid > 0)
                exec_cgroup_add(refuge, tid, NULL);
        rmdir(entry->fts_path);
    }
}

bool exec_cgroup_is_empty(const char *cgroup)
{
    char path[PATH_MAX + 16], events[128];

    snprintf(path, sizeof(path), "%s/cgroup.events", cgroup);
    return file_read_at(AT_FDCWD, path, events, sizeof(events)) < 0 ||
           strstr(events, "populated 0");
}

uint64_t exec_cgroup_cpu_ns(const char *cgroup)
{
    char path[PATH_MAX + 16], text[64] = "";

    snprintf(path, sizeof(path), "%s/cpu.stat", cgroup);
    file_read_at(AT_FDCWD, path, text, sizeof(text));
    return strtoull(text + strlen("usage_usec"), NULL, 10) * NS_PER_US;
}

static bool is_child_of(pid_t pid, pid_t parent)
{
    char path[32], status[512] = "";

    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    file_read_at(AT_FDCWD, path, status, sizeof(status));
    const char *field = strstr(status, "\nPPid:");
    return field && atoi(field + strlen("\nPPid:")) == parent;
}

/* What an earlier exec left when it was killed. A command that still runs is left alone. */
static void remove_abandoned(const char *parent)
{
    AUTO(closedir) DIR *dir = opendir(parent);
    char path[PATH_MAX];

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!text_starts_with(entry->d_name, PREFIX))
            continue;
        pid_t owner = atoi(entry->d_name + strlen(PREFIX));
        bool gone = owner == getpid() || (owner > 0 && kill(owner, 0) < 0 && errno == ESRCH);
        if (gone && snprintf(path, sizeof(path), "%s/%s", parent, entry->d_name) < PATH_MAX &&
            exec_cgroup_is_empty(path))
            empty_and_remove(path, parent);
    }
}

/* In or beside a threaded cgroup, a new one takes no process until it is threaded too. */
static int make_usable(const char *cgroup, struct error *error)
{
    char path[PATH_MAX + 16], type[32] = "";

    snprintf(path, sizeof(path), "%s/cgroup.type", cgroup);
    file_read_at(AT_FDCWD, path, type, sizeof(type));
    int result =
        text_starts_with(type, "domain invalid") ? file_write_at(AT_FDCWD, path, "threaded") : 0;
    if (result >= 0)
        return 0;
    rmdir(cgroup);
    return error_set(error, result, "cannot make the cgroup %s threaded: %s", cgroup,
                     strerror(-result));
}

int exec_cgroup_make(struct cgroup_mounts *mounts, pid_t caller, pid_t job, struct error *error)
{
    char own[PATH_MAX], *path = mounts->root;
    int result = cgroup_mounts_find(NULL, mounts, error);

    if (result < 0)
        return result;
    if (!is_child_of(job, caller))
        return error_set(error, -ESRCH,
                         "/proc does not show the command; mount that of its own pid namespace");
    if (cgroup_of_process(job, "", own) == 0 && strlen(path) + strlen(own) < PATH_MAX)
        memcpy(path + strlen(path), own, strlen(own) + 1);
    if (!holds_process(path, job))
        return error_set(error, -ENOENT,
                         "the command is not in %s, as /proc says; mount the cgroup v2 "
                         "tree of its own cgroup namespace",
                         path);
    remove_abandoned(path);
    snprintf(path + strlen(path), PATH_MAX - strlen(path), "/" PREFIX "%d", getpid());
    if (mkdir(path, 0755) < 0)
        return error_set(
            error, -errno,
            "cannot make the cgroup %s: %s; exec needs root and a writable cgroup tree", path,
            strerror(errno));
    return make_usable(path, error);
}

int exec_cgroup_add(const char *cgroup, pid_t pid, struct error *error)
{
    char path[PATH_MAX + 16], text[16];

    snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
    snprintf(text, sizeof(text), "%d", pid);
    int result = file_write_at(AT_FDCWD, path, text);
    return result < 0 ? error_set(error, result, "cannot move the command into %s: %s", cgroup,
                                  strerror(-result))
                      : 0;
}

void exec_cgroup_remove(const char *cgroup)
{
    char parent[PATH_MAX];

    snprintf(parent, sizeof(parent), "%.*s", (int)(strrchr(cgroup, '/') - cgroup), cgroup);
    for (int tries = 0; tries < REMOVAL_TRIES; tries++) {
        empty_and_remove(cgroup, parent);
        if (access(cgroup, F_OK) < 0)
            return;
        usleep(REMOVAL_PAUSE_US);
    }
    log_warn("could not remove %s: a process in it is still exiting", cgroup);
}
