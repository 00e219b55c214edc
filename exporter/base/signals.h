#pragma once

#include <signal.h>
#include <sys/signalfd.h>

/* Blocks the signals, up to a 0, and returns a descriptor that delivers them. Ignores SIGPIPE. */
static inline int signals_to_fd(const int *numbers)
{
    sigset_t set;

    sigemptyset(&set);
    for (; *numbers; numbers++)
        sigaddset(&set, *numbers);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}
