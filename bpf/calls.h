/* What a thread that sleeps in a system call waits for. Compiled for both. */
#pragma once

#include <asm/unistd.h>

enum call_kind {
    CALL_OTHER,
    CALL_ON_FILE, /* its first argument */
    CALL_FILE_LOCK,
    CALL_ASYNC_IO,
    /* Those from here on cannot wait for a file system. */
    CALL_POLL,
    CALL_EPOLL,
    CALL_FUTEX,
    CALL_SLEEP,
    CALL_CHILD,
    CALL_SIGNAL,
};

static inline __attribute__((always_inline)) enum call_kind kind_of_call(long number)
{
    switch (number) {
    case __NR_futex:
        return CALL_FUTEX;
    case __NR_nanosleep:
    case __NR_clock_nanosleep:
        return CALL_SLEEP;
#ifdef __NR_poll
    case __NR_poll:
    case __NR_select:
#endif
    case __NR_ppoll:
    case __NR_pselect6:
    case __NR_restart_syscall:
        return CALL_POLL;
#ifdef __NR_epoll_wait
    case __NR_epoll_wait:
#endif
    case __NR_epoll_pwait:
    case __NR_epoll_pwait2:
        return CALL_EPOLL;
    case __NR_wait4:
    case __NR_waitid:
        return CALL_CHILD;
#ifdef __NR_pause
    case __NR_pause:
#endif
    case __NR_rt_sigtimedwait:
    case __NR_rt_sigsuspend:
        return CALL_SIGNAL;
    case __NR_read:
    case __NR_readv:
    case __NR_write:
    case __NR_writev:
    case __NR_sendfile:
    case __NR_recvfrom:
    case __NR_recvmsg:
    case __NR_recvmmsg:
    case __NR_sendto:
    case __NR_sendmsg:
    case __NR_connect:
    case __NR_accept:
    case __NR_accept4:
    case __NR_ioctl:
        return CALL_ON_FILE;
    case __NR_flock:
    case __NR_fcntl:
        return CALL_FILE_LOCK;
    case __NR_io_getevents:
    case __NR_io_pgetevents:
    case __NR_io_uring_enter:
        return CALL_ASYNC_IO;
    default:
        return CALL_OTHER;
    }
}

/* Such a sleep needs no stack. */
static inline __attribute__((always_inline)) int call_sleeps_by_choice(long number)
{
    return kind_of_call(number) >= CALL_POLL || number == __NR_recvfrom || number == __NR_recvmsg ||
           number == __NR_accept4;
}
