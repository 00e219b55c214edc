#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/cli/commands.h"
#include "exporter/cli/exec_cgroup.h"
#include "exporter/cli/exec_child.h"
#include "exporter/cli/recorder.h"
#include "exporter/cli/signals.h"
#include "exporter/report/json.h"
#include "exporter/report/text.h"
#include "mapping/run_id.h"

enum { STATUS_OF_SIGNAL = 128 };

struct execution {
    struct recorder recorder;
    struct caller caller;
    struct pod_identity pod;
    struct exec_child child;
    struct summary summary;
    int signal_fd;
};

static int name_run(const struct settings *settings, struct pod_identity *pod, struct error *error)
{
    const char *id = settings->run_id ?: getenv("POLYAXON_RUN_INSTANCE");
    struct run_identity *run = &pod->run;

    *pod = (struct pod_identity){.cgroup_uid = "exec", .workload_class = "exec", .exit_code = -1};
    if (id && id[0] && run_id_parse(id, run, error) < 0)
        return -EINVAL;
    if (!run->id[0] && run_id_generate(run->id) < 0)
        return error_set(error, -EIO, "cannot make a run id; give one with --run-id");
    run->index = -1;
    if (!run->platform[0])
        TEXT_COPY(run->platform, "exec");
    TEXT_COPY(run->name, basename(settings->operands[0])); /* arguments can hold secrets */
    return 0;
}

static void note_end(struct pod_identity *pod, int wait_status)
{
    pod->ended = true;
    pod->finished_ns = clock_wall_ns();
    pod->exit_code = WIFSIGNALED(wait_status) ? STATUS_OF_SIGNAL + WTERMSIG(wait_status)
                                              : WEXITSTATUS(wait_status);
    TEXT_COPY(pod->end_reason, pod->exit_code == 0 ? "Completed" : "Error");
}

/* A terminal signals its whole foreground group, and so does a script that runs `kill 0`. */
static bool command_has_signal(const struct signalfd_siginfo *received, pid_t child)
{
    if (received->ssi_code != SI_KERNEL)
        return (pid_t)received->ssi_pid == child;
    bool for_leader_alone = received->ssi_signo == SIGHUP && getsid(0) == getpid();
    return getpgid(child) == getpgrp() && !for_leader_alone;
}

LOOP_CALLBACK(on_signal)
{
    struct execution *execution = context;
    pid_t child = execution->child.pid;
    struct signalfd_siginfo received;
    int wait_status;

    while (read(execution->signal_fd, &received, sizeof(received)) == sizeof(received))
        if (received.ssi_signo != SIGCHLD && !command_has_signal(&received, child))
            kill(child, (int)received.ssi_signo);
    if (waitpid(child, &wait_status, WNOHANG) == child) {
        note_end(&execution->pod, wait_status);
        event_base_loopbreak(execution->recorder.loop);
    }
}

static int start_recording(struct execution *execution, struct error *error)
{
    struct recorder *recorder = &execution->recorder;
    const struct caller *caller = &execution->caller;
    const char *store = recorder->settings->store ?: caller->store;
    char instance[32];

    snprintf(instance, sizeof(instance), "exec-%d", getpid());
    int result = outputs_open(&recorder->outputs, recorder->settings, store, instance, error);
    if (result < 0)
        return result;
    /* A caller with no home shares the agent's store, which stays root's. */
    if (caller->through_sudo && strcmp(store, AGENT_STORE) != 0)
        store_set_owner(recorder->outputs.store, caller->uid, caller->gid);
    recorder->outputs.observe = summary_add_span;
    recorder->outputs.observer = &execution->summary;
    recorder->only_pod = &execution->pod;
    result = recorder_attach(recorder, error) ?: recorder_start(recorder, error);
    if (result == 0 && recorder_watch(recorder, execution->signal_fd, on_signal, execution) < 0)
        return error_no_memory(error);
    return result ?: exec_cgroup_add(recorder->mounts.root, execution->child.pid, error);
}

/* Returns the exit status, with `error` set unless the command ran. */
static int record_command(struct execution *execution, struct error *error)
{
    struct recorder *recorder = &execution->recorder;

    if (start_recording(execution, error) < 0)
        return EXIT_FAILED;
    execution->pod.started_ns = clock_wall_ns();
    int status = exec_child_release(&execution->child, recorder->settings->operands[0], error);
    if (status != 0)
        return status;
    event_base_dispatch(recorder->loop);
    recorder_finish(recorder);
    summary_finish(&execution->summary);
    json_auto_t *report = report_json(&execution->summary);
    fputc('\n', stderr);
    if (report)
        report_write_text(report, stderr);
    return execution->pod.exit_code;
}

static int run_in_cgroup(struct execution *execution, struct error *error)
{
    static const int handled[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGUSR1, SIGUSR2, SIGALRM, 0};
    struct recorder *recorder = &execution->recorder;

    /* Ignoring SIGCHLD is inherited, and would take the command's status away. */
    signal(SIGCHLD, SIG_DFL);
    AUTO(close) int signal_fd = execution->signal_fd = signals_to_fd(handled);
    if (exec_cgroup_make(&recorder->mounts, error) < 0)
        return EXIT_FAILED;
    int status = record_command(execution, error);
    if (!execution->pod.ended)
        exec_child_abandon(&execution->child);
    recorder_done(recorder);
    exec_cgroup_remove(recorder->mounts.root);
    summary_done(&execution->summary);
    return status;
}

/* Or the report could be written into one of our own files. The command still finds them closed. */
static void reserve_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
            return;
}

/* Before the libraries' constructors, one of which opens a descriptor. */
__attribute__((section(".preinit_array"),
               used)) static void (*const at_load)(void) = reserve_closed_streams;

int command_exec(const struct settings *settings)
{
    struct execution execution = {.recorder.settings = settings};
    struct error error;
    int result = name_run(settings, &execution.pod, &error);

    caller_find(&execution.caller);
    if (result < 0 || probes_check_host(&error) < 0 ||
        exec_child_fork(settings->operands, &execution.caller, &execution.child, &error) < 0) {
        command_fail(&error);
        return result == -EINVAL ? EXIT_USAGE : EXIT_FAILED;
    }
    int status = run_in_cgroup(&execution, &error);
    if (!execution.pod.ended)
        command_fail(&error);
    return status;
}
