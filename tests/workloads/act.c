/* Usage: act NAME [PATH]. Does one notable thing, or for any other name only comes close. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "tests/workloads/bpf_call.h"

enum { NOBODY = 65534 };

static int run_copy(int fd)
{
    char path[64];

    if (fd < 0 || sendfile(fd, open("/bin/true", O_RDONLY), NULL, 1 << 24) < 0)
        return -1;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    int readable = open(path, O_RDONLY);
    close(fd);
    return fexecve(readable, (char *[]){"true", NULL}, (char *[]){NULL});
}

static int run_deleted(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT, 0700);

    return unlink(path) ?: run_copy(fd);
}

static int trace_a_child(void)
{
    pid_t child = fork();

    if (child == 0)
        _exit(pause());
    long result = ptrace(PTRACE_SEIZE, child, 0, 0);
    kill(child, SIGKILL);
    return (int)result;
}

static int load_program(void)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV},
                                              {.code = BPF_JMP | BPF_EXIT}};

    return BPF(BPF_PROG_LOAD, .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 2,
               .insns = (uintptr_t)nothing, .license = (uintptr_t) "GPL");
}

static int clone_into_namespace(void)
{
    long child = syscall(SYS_clone, CLONE_NEWUTS | SIGCHLD, 0, 0, 0, 0);

    if (child == 0)
        _exit(0);
    return child < 0 ? -1 : wait(NULL);
}

/* Each is refused, or is the harmless kin of an act. */
static int come_close(void)
{
    return setresuid(0, 0, 0) || unshare(CLONE_FILES) || setresuid(NOBODY, NOBODY, NOBODY) ||
                   !setuid(0) || !mount("none", "/nowhere", "tmpfs", 0, NULL) ||
                   !ptrace(PTRACE_ATTACH, 0, 0, 0) || !setns(-1, 0)
               ? -1
               : 0;
}

static int act(const char *name, const char *path)
{
    if (strcmp(name, "root") == 0)
        return setresuid(NOBODY, NOBODY, 0) ?: seteuid(0);
    if (strcmp(name, "ptrace") == 0)
        return trace_a_child();
    if (strcmp(name, "mount") == 0)
        return mount("none", path, "tmpfs", 0, NULL) ?: umount(path);
    if (strcmp(name, "module") == 0)
        return (int)syscall(SYS_finit_module, open(path, O_RDONLY), "", 0);
    if (strcmp(name, "bpf") == 0)
        return load_program();
    if (strcmp(name, "unshare") == 0)
        return unshare(CLONE_NEWUTS);
    if (strcmp(name, "setns") == 0)
        return setns(open("/proc/self/ns/uts", O_RDONLY), 0);
    if (strcmp(name, "clone") == 0)
        return clone_into_namespace();
    if (strcmp(name, "memory_exec") == 0)
        return run_copy(memfd_create("payload", 0));
    if (strcmp(name, "deleted_exec") == 0)
        return run_deleted(path);
    return come_close();
}

int main(int argc, char **argv)
{
    if (argc > 1 && act(argv[1], argc > 2 ? argv[2] : "/") >= 0)
        return 0;
    perror("act");
    return 1;
}
