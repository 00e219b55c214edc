#include "exporter/exec/signals.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"

/* A scheduler signals a cgroup's processes one by one, and timeout(1) its child and then its group.
 */
#define ONE_BY_ONE_NS (100 * NS_PER_MS)
#define ONE_CALL_NS (2 * NS_PER_MS)

enum { STATUS_OF_SIGNAL = 128, PAUSE_US = 2000 };

struct supervisor {
    pid_t job;
    const volatile struct signal_times *times;
    struct signal_times judged; /* the times that earlier decisions rested on */
    bool asked_to_stop;
    int stopped_by; /* the job's signal, while it is stopped */
};

/* What the job got earlier pairs with one signal of ours, so a second one in a row is news. */
static bool is_paired(struct supervisor *supervisor, int number, uint64_t ours_ns)
{
    uint64_t jobs_ns = supervisor->times->to_job[number];
    bool used = jobs_ns == supervisor->judged.to_job[number];

    if (!jobs_ns || jobs_ns > ours_ns + ONE_BY_ONE_NS ||
        jobs_ns + (used ? ONE_CALL_NS : ONE_BY_ONE_NS) < ours_ns)
        return false;
    supervisor->judged.to_job[number] = jobs_ns;
    return true;
}

static bool job_got_it_too(struct supervisor *supervisor, int number)
{
    uint64_t ours_ns = supervisor->times->to_supervisor[number];
    /* Real-time signals queue, and a burst of them need be waited for only once. */
    bool waited = TAKE_OR(supervisor->judged.to_supervisor[number], ours_ns) == ours_ns;
    uint64_t deadline_ns = clock_monotonic_ns() + (waited ? 0 : ONE_BY_ONE_NS);

    for (bool late = false; !late; usleep(PAUSE_US)) {
        late = clock_monotonic_ns() >= deadline_ns;
        if (is_paired(supervisor, number, ours_ns))
            return true;
    }
    return false;
}

static void take_signal(struct supervisor *supervisor, const siginfo_t *info)
{
    int number = info->si_signo;

    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
        supervisor->asked_to_stop = number != SIGCONT;
    if (number == SIGCHLD || (info->si_code <= SI_USER && info->si_pid == supervisor->job) ||
        job_got_it_too(supervisor, number))
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(supervisor->job, number, info->si_value);
    else
        kill(supervisor->job, number);
}

static void suffer(int number)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* Any child is reaped, since `exec` may be a container's first process. */
static bool job_has_ended(struct supervisor *supervisor, int *ret_status)
{
    for (pid_t pid; (pid = waitpid(-1, ret_status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != supervisor->job)
            continue;
        if (WIFEXITED(*ret_status) || WIFSIGNALED(*ret_status))
            return true;
        supervisor->stopped_by = WIFSTOPPED(*ret_status) ? WSTOPSIG(*ret_status) : 0;
    }
    return false;
}

int exec_supervise(pid_t job, const volatile struct signal_times *times)
{
    struct supervisor supervisor = {job, .times = times};
    siginfo_t info;
    sigset_t all;
    int status;

    sigfillset(&all);
    while (!job_has_ended(&supervisor, &status)) {
        /* A job that was stopped alone, as by a debugger, will be continued alone. */
        bool must_stop = supervisor.asked_to_stop && supervisor.stopped_by;

        if (sigtimedwait(&all, &info, must_stop ? &(struct timespec){0} : NULL) > 0) {
            take_signal(&supervisor, &info);
        } else if (must_stop) {
            supervisor.asked_to_stop = false;
            suffer(supervisor.stopped_by);
        }
    }
    return status;
}

int exec_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_OF_SIGNAL + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

/* Only then does a shell end its loop at Ctrl-C. A core of ours would replace the job's. */
int exec_end_like(int wait_status)
{
    if (WIFSIGNALED(wait_status) && prctl(PR_SET_DUMPABLE, 0) == 0)
        suffer(WTERMSIG(wait_status));
    return exec_status_of(wait_status);
}
