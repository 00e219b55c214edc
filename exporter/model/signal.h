/* The signals, by the names that flags, metrics and reports use. */
#pragma once

enum signal_id {
    SIGNAL_DNS,
    SIGNAL_TCP,
    SIGNAL_OFFCPU,
    SIGNAL_BLOCK,
    SIGNAL_PROCESS,
    SIGNAL_COUNT
};

static inline const char *signal_name(enum signal_id signal)
{
    static const char *const names[SIGNAL_COUNT] = {"dns", "tcp", "offcpu", "block", "process"};

    return names[signal];
}
