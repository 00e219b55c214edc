#include "exporter/probe/call_names.h"

#include <asm/unistd.h>

#include "exporter/base/cleanup.h"

#define CALL(name) [__NR_##name] = #name

/* clang-format off */
static const char *const names[] = {
    CALL(read), CALL(write), CALL(readv), CALL(writev),
    CALL(pread64), CALL(pwrite64), CALL(preadv), CALL(pwritev),
    CALL(openat), CALL(close), CALL(lseek), CALL(fstat),
    CALL(newfstatat), CALL(statx), CALL(getdents64), CALL(readlinkat),
    CALL(unlinkat), CALL(renameat2), CALL(mkdirat), CALL(ftruncate),
    CALL(fallocate), CALL(fsync), CALL(fdatasync), CALL(sync),
    CALL(syncfs), CALL(sync_file_range), CALL(msync), CALL(sendfile),
    CALL(copy_file_range), CALL(splice), CALL(flock), CALL(fcntl),
    CALL(ioctl), CALL(mmap), CALL(munmap), CALL(mremap),
    CALL(mprotect), CALL(madvise), CALL(brk), CALL(mlock),
    CALL(clone), CALL(clone3), CALL(execve), CALL(exit),
    CALL(exit_group), CALL(wait4), CALL(waitid), CALL(futex),
    CALL(sched_yield), CALL(nanosleep), CALL(clock_nanosleep), CALL(clock_gettime),
    CALL(getrandom), CALL(getrusage), CALL(ppoll), CALL(pselect6),
    CALL(epoll_pwait), CALL(epoll_ctl), CALL(socket), CALL(connect),
    CALL(accept4), CALL(sendto), CALL(sendmsg), CALL(recvfrom),
    CALL(recvmsg), CALL(io_submit), CALL(io_getevents), CALL(io_uring_enter),
    CALL(rt_sigtimedwait), CALL(rt_sigsuspend),
#ifdef __NR_poll
    CALL(poll), CALL(select), CALL(epoll_wait), CALL(pause), CALL(fork), CALL(vfork),
    CALL(open), CALL(stat), CALL(lstat), CALL(unlink), CALL(rename), CALL(mkdir),
#endif
};
/* clang-format on */

const char *call_name(int number)
{
    if (number < 0)
        return "page fault";
    return ((size_t)number < ARRAY_SIZE(names) ? names[number] : NULL) ?: "other";
}
