/* For each path on standard input: makes that cgroup, runs `true` in it and removes it. */
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void check(int failed, const char *path)
{
    if (!failed)
        return;
    perror(path);
    exit(1);
}

int main(void)
{
    for (char path[4096]; fgets(path, sizeof(path), stdin);) {
        path[strcspn(path, "\n")] = '\0';
        check(mkdir(path, 0755) < 0, path);
        int cgroup = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), status = 0;
        /* Far quicker than moving a process, which waits for every CPU. */
        struct clone_args into = {
            .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = cgroup};
        long child = syscall(SYS_clone3, &into, sizeof(into));
        if (child == 0) {
            execl("/bin/true", "true", NULL);
            _exit(1);
        }
        check(child < 0 || wait(&status) < 0 || status != 0, path);
        close(cgroup);
        /* The cgroup can count the process for a moment after it was waited for. */
        for (int tries = 0; rmdir(path) < 0; tries++) {
            check(tries == 60000, path);
            usleep(1000);
        }
    }
    return 0;
}
