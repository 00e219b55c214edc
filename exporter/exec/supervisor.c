/*
 * `exec` stays with its job, as the caller and with no probe of its own. A recorder beside them
 * does all that can fail. Where there can be none, this process becomes the job.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "exporter/base/caller.h"
#include "exporter/base/exit.h"
#include "exporter/exec/child.h"
#include "exporter/exec/command_name.h"
#include "exporter/exec/exec.h"
#include "exporter/exec/link.h"
#include "exporter/exec/signals.h"
#include "exporter/probe/probes.h"
#include "mapping/run_id.h"

/* For the recorder to be ready, and to report. */
#define PATIENCE_NS (120 * NS_PER_S)
#define SUDO_PROMPT "[sudo] password for %p, to load runprobe's probes: "

struct execution {
    const struct settings *settings;
    struct caller caller;
    struct exec_child child;
    int link_fd;
    const volatile struct signal_times *signal_times;
};

/* In the background, a prompt would stop the job before it has begun. */
static bool can_prompt(void)
{
    AUTO(close) int terminal_fd = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

    return terminal_fd >= 0 && tcgetpgrp(terminal_fd) == getpgrp();
}

__attribute__((noreturn)) static void launch(const char *program, const char *link, bool by_sudo)
{
    redirect_to_null(STDIN_FILENO);
    redirect_to_null(STDOUT_FILENO);
    if (by_sudo)
        execlp("sudo", "sudo", can_prompt() ? "--prompt=" SUDO_PROMPT : "--non-interactive", "--",
               program, RECORDER_COMMAND, link, NULL);
    else if (caller_regain_root() == 0)
        execl(program, "runprobe", RECORDER_COMMAND, link, NULL);
    _exit(EXIT_FAILED);
}

/* The launcher ends once the recorder has connected and left the caller's session. */
static int start_recorder(struct execution *execution, bool by_sudo, struct error *error)
{
    AUTO(free) char *program = realpath("/proc/self/exe", NULL);
    struct link_name name;
    AUTO(close) int listener_fd = link_listen(&name);
    pid_t launcher = listener_fd < 0 ? -1 : fork();

    if (launcher < 0)
        return error_set(error, -errno, "cannot start the recorder: %s", strerror(errno));
    if (launcher == 0)
        launch(by_sudo && program ? program : "/proc/self/exe", name.text, by_sudo);
    TEMP_FAILURE_RETRY(waitpid(launcher, NULL, 0));
    execution->link_fd = link_accept(listener_fd);
    if (execution->link_fd >= 0)
        return 0;
    return error_set(error, -EPERM, "%s",
                     by_sudo ? "the probes need root, and sudo did not start the recorder; "
                               "`sudo -v` shows why, or see docs/reports.md"
                             : "the recorder did not start");
}

/* Of the command, only a name, as a path so that it is no flag: arguments can hold secrets. */
static void write_request(const struct execution *execution, FILE *out)
{
    const struct settings *settings = execution->settings;

    for (int i = 0; i < settings->argument_count - settings->operand_count; i++)
        fprintf(out, "%s%c", settings->arguments[i], '\0');
    fprintf(out, "./%s%c%c", command_name(settings->operands), '\0', '\0');
    for (char **entry = environ; *entry; entry++)
        if (link_carries_variable(*entry))
            fprintf(out, "%s%c", *entry, '\0');
    fprintf(out, "HOME=%s%c", execution->caller.home, '\0');
}

static int send_request(const struct execution *execution)
{
    struct link_message request = {LINK_REQUEST, execution->child.pid, .fds = {STDERR_FILENO},
                                   .fd_count = 1};
    FILE *out = open_memstream(&request.text, &request.size);

    if (!out)
        return -ENOMEM;
    write_request(execution, out);
    int result = fclose(out) == 0 ? link_send(execution->link_fd, &request) : -ENOMEM;
    free(request.text);
    return result;
}

/* The descriptors of the signal watch stay open to the end. */
static int await_recording(struct execution *execution, struct error *error)
{
    struct link_message answer = {0};
    int result = send_request(execution) ?: link_receive(execution->link_fd, PATIENCE_NS, &answer);
    AUTO(free) char *reason = answer.text;

    if (result < 0)
        return error_set(error, result, "the recorder did not answer: %s", strerror(-result));
    if (answer.kind != LINK_READY || answer.fd_count != SIGNAL_WATCH_FDS)
        return error_set(error, -EIO, "%s", reason);
    execution->signal_times = mmap(NULL, sizeof(struct signal_times), PROT_READ, MAP_SHARED,
                                   answer.fds[SIGNAL_WATCH_MAP], 0);
    if (execution->signal_times == MAP_FAILED)
        return error_set(error, -errno, "cannot follow signals: %s", strerror(errno));
    return 0;
}

static int run_recorded(struct execution *execution)
{
    struct link_message none;
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    /* Ignoring SIGCHLD is inherited, and would take the job's status away. */
    signal(SIGCHLD, SIG_DFL);
    if (exec_child_release(&execution->child))
        link_send(execution->link_fd, &(struct link_message){.kind = LINK_STARTED});
    redirect_to_null(STDIN_FILENO);
    redirect_to_null(STDOUT_FILENO);
    redirect_to_null(STDERR_FILENO);
    close_inherited_descriptors();

    int status = exec_supervise(execution->child.pid, execution->signal_times);
    link_send(execution->link_fd, &(struct link_message){LINK_ENDED, .number = status});
    link_receive(execution->link_fd, PATIENCE_NS, &none);
    return exec_end_like(status);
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
    struct execution execution = {settings, .link_fd = -1};
    char **command = settings->operands;
    struct run_identity run;
    struct error error;

    if (settings->run_id && run_id_parse(settings->run_id, &run, &error) < 0) {
        command_fail(&error);
        return EXIT_USAGE;
    }
    caller_find(&execution.caller);
    if (execution.caller.through_sudo && !strchr(command[0], '/') && isatty(STDERR_FILENO))
        log_warn("sudo may have reset PATH and the environment; `runprobe exec` needs no sudo");
    bool by_sudo = geteuid() != 0 && probes_check_host(&error) == -EPERM;
    /* The job must never run as root in the caller's place. */
    if (caller_become(&execution.caller, true, &error) < 0)
        return command_fail(&error);
    int result = start_recorder(&execution, by_sudo, &error);
    if (caller_become(&execution.caller, false, &error) < 0)
        return command_fail(&error);

    result = result ?: exec_child_fork(command, &execution.child, &error);
    if (result == 0 && await_recording(&execution, &error) == 0)
        return run_recorded(&execution);
    if (result == 0)
        exec_child_abandon(&execution.child);
    log_warn("the command runs, but is not recorded: %s", error.text);
    return exec_in_place(command);
}
