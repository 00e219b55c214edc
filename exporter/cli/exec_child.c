#include "exporter/cli/exec_child.h"

#include <grp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

static int become(const struct caller *caller)
{
    if ((caller->name[0] ? initgroups(caller->name, caller->gid) : setgroups(0, NULL)) < 0 ||
        setresgid(caller->gid, caller->gid, caller->gid) < 0 ||
        setresuid(caller->uid, caller->uid, caller->uid) < 0)
        return -1;
    if (caller->name[0]) {
        setenv("HOME", caller->home, true);
        setenv("USER", caller->name, true);
        setenv("LOGNAME", caller->name, true);
    }
    return 0;
}

/* execvp says EACCES of a missing command too, if PATH has a directory that is closed to us. */
static bool is_on_path(const char *name)
{
    AUTO(free) char *list = strdup(getenv("PATH") ?: "/bin:/usr/bin");
    char path[PATH_MAX];

    for (char *rest = list, *dir; (dir = strsep(&rest, ":"));) {
        snprintf(path, sizeof(path), "%s/%s", dir[0] ? dir : ".", name);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

/* The gate closes on exec, so the parent reads either an errno or nothing. */
__attribute__((noreturn)) static void run_child(char **command, const struct caller *caller,
                                                int gate_fd)
{
    int failure = caller->through_sudo && become(caller) < 0 ? errno : 0;
    char go;

    if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
        _exit(EXIT_FAILURE);
    if (!failure) {
        execvp(command[0], command);
        failure = errno;
        if (failure == EACCES && !strchr(command[0], '/') && !is_on_path(command[0]))
            failure = ENOENT;
    }
    send(gate_fd, &failure, sizeof(failure), MSG_NOSIGNAL);
    _exit(EXIT_FAILURE);
}

int exec_child_fork(char **command, const struct caller *caller, struct exec_child *ret_child,
                    struct error *error)
{
    int gate[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set(error, -errno, "cannot start the command: %s", strerror(errno));
    AUTO(close) int parent_end = gate[0], child_end = gate[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot start the command: %s", strerror(errno));
    if (pid == 0) {
        close(parent_end);
        run_child(command, caller, child_end);
    }
    *ret_child = (struct exec_child){pid, TAKE_FD(parent_end)};
    return 0;
}

int exec_child_release(struct exec_child *child, const char *name, struct error *error)
{
    int failure = 0;

    if (send(child->gate_fd, "", 1, MSG_NOSIGNAL) != 1 ||
        TEMP_FAILURE_RETRY(read(child->gate_fd, &failure, sizeof(failure))) != sizeof(failure))
        return 0;
    if (failure == ENOENT && !strchr(name, '/'))
        return error_set(error, STATUS_NOT_FOUND, "%s: command not found; %s", name,
                         getenv("SUDO_UID") ? "sudo resets PATH, so give its full path or use "
                                              "`sudo env \"PATH=$PATH\" runprobe exec ...`"
                                            : "check its name, and PATH");
    return error_set(error, failure == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE,
                     "cannot run %s: %s; %s", name, strerror(failure),
                     failure == ENOENT ? "check its path, and a script's #! line"
                                       : "it must be a file that you may execute (chmod +x)");
}

void exec_child_abandon(struct exec_child *child)
{
    close(TAKE_FD(child->gate_fd));
    waitpid(child->pid, NULL, 0);
}
