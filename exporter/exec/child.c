#include "exporter/exec/child.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "exporter/base/log.h"

enum { STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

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

int exec_in_place(char **command)
{
    const char *name = command[0];

    execvp(name, command);
    int failure = errno;
    if (!strchr(name, '/') && !is_on_path(name)) {
        log_error("%s: command not found; %s", name,
                  getenv("SUDO_UID") ? "sudo resets PATH, so run `runprobe exec` without it"
                                     : "check its name, and PATH");
        return STATUS_NOT_FOUND;
    }
    log_error("cannot run %s: %s; %s", name, strerror(failure),
              failure == ENOENT ? "check its path, and a script's #! line"
                                : "it must be a file that you may execute (chmod +x)");
    return failure == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

/* The gate closes on exec, so the parent reads a byte only after a failure. */
__attribute__((noreturn)) static void run_child(char **command, int gate_fd)
{
    char go;

    if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
        _exit(EXIT_FAILURE);
    int status = exec_in_place(command);
    send(gate_fd, "", 1, MSG_NOSIGNAL);
    _exit(status);
}

int exec_child_fork(char **command, struct exec_child *ret_child, struct error *error)
{
    int gate[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set(error, -errno, "cannot make a socket: %s", strerror(errno));
    AUTO(close) int parent_end = gate[0], child_end = gate[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot start a process: %s", strerror(errno));
    if (pid == 0) {
        close(parent_end);
        run_child(command, child_end);
    }
    *ret_child = (struct exec_child){pid, TAKE_FD(parent_end)};
    return 0;
}

bool exec_child_release(struct exec_child *child)
{
    AUTO(close) int gate_fd = TAKE_FD(child->gate_fd);
    char failed;

    return send(gate_fd, "", 1, MSG_NOSIGNAL) == 1 &&
           TEMP_FAILURE_RETRY(read(gate_fd, &failed, 1)) != 1;
}

void exec_child_abandon(struct exec_child *child)
{
    close(TAKE_FD(child->gate_fd));
    waitpid(child->pid, NULL, 0);
}
