#include "exporter/balancer/guard.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"

#define LEASE_NAME ".lease"
#define GUARD_NAME "restraint-guard"

enum { POLL_MS = 200 };

uint64_t guard_renewal_ns(uint64_t hold_ns)
{
    return hold_ns / 8;
}

/* The file's time of last change is when the lease ends. */
void guard_renew(const struct knobs *knobs, uint64_t hold_ns)
{
    const struct timespec end = timespec_of(clock_wall_ns() + hold_ns - hold_ns / 4);
    AUTO(close)
    int fd = openat(knobs->journal.dir_fd, LEASE_NAME, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                    0600);

    futimens(fd, (struct timespec[]){end, end});
}

static uint64_t changed_ns(const char *dir, const char *name)
{
    char path[PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s/%s", dir, name);
    return stat(path, &status) < 0 ? 0 : status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
}

/*
 * The journal of a `balance` that still has its lock stays as it is. When that one goes on, it
 * finds that the values are no longer its own.
 */
static int restore_if_abandoned(const char *state_dir, struct knobs *knobs, struct error *error)
{
    struct stat tree;

    if (!changed_ns(state_dir, JOURNAL_NAME) || stat(knobs->mount, &tree) < 0)
        return 0;
    int result = journal_open(&knobs->journal, state_dir, tree.st_ino, 0, error);
    if (result == -EBUSY && changed_ns(state_dir, LEASE_NAME) > clock_wall_ns())
        return 0;
    if (result == -EBUSY)
        result = journal_peek(&knobs->journal, state_dir, tree.st_ino, error);
    result = result ?: knobs_restore(knobs, "", error);
    journal_close(&knobs->journal);
    return result;
}

void guard_run(const char *state_dir, struct knobs *knobs, int fd)
{
    struct error error;

    for (int last = 0, ending = 0; !ending;) {
        ending = poll(&(struct pollfd){fd, POLLIN, 0}, 1, POLL_MS) > 0;
        /* A dying process closes its descriptors one by one, and its lock may be the last. */
        if (ending && changed_ns(state_dir, JOURNAL_NAME))
            poll(NULL, 0, POLL_MS);
        int result = restore_if_abandoned(state_dir, knobs, &error);
        if (result > 0)
            log_warn("balance has died or is stuck; values put back from %s: %d", state_dir,
                     result);
        else if (result < 0 && result != last)
            log_warn("%s", error.text);
        last = result;
    }
}

/* So that it is spared by whoever kills `balance` by its name, its arguments or its group. */
static void stand_apart(const struct settings *settings)
{
    char *last = settings->arguments[settings->argument_count - 1];
    size_t size = last + strlen(last) - program_invocation_name;
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, GUARD_NAME);
    snprintf(memset(program_invocation_name, 0, size), size, GUARD_NAME);
}

int guard_start(const struct settings *settings, const struct knobs *knobs, struct error *error)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot start the guard: %s", strerror(errno));
    AUTO(close) int guards_end = ends[0], own_end = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot start the guard: %s", strerror(errno));
    if (pid > 0)
        return TAKE_FD(own_end);

    struct knobs own = *knobs;
    close(own_end);
    journal_close(&own.journal);
    stand_apart(settings);
    guard_run(settings->state_dir, &own, guards_end);
    _exit(EXIT_SUCCESS);
}
