/* For LD_PRELOAD: moves one process's wall clock by the seconds in the file $CLOCK_STEP_FILE. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    const char *path = clock == CLOCK_REALTIME ? getenv("CLOCK_STEP_FILE") : NULL;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char step[24] = "";

    if (fd < 0)
        return result;
    if (read(fd, step, sizeof(step) - 1) > 0)
        now->tv_sec += strtol(step, NULL, 10);
    close(fd);
    return result;
}
