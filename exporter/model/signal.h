/* The signals, by the names that flags, metrics and reports use. */
#pragma once

/* clang-format off */
#define SIGNAL_ROWS(ROW) \
    ROW(DNS, "dns") ROW(TCP, "tcp") ROW(OFFCPU, "offcpu") ROW(BLOCK, "block") ROW(PROCESS, "process") \
    ROW(WALL, "wall") ROW(ACTIVITY, "activity") ROW(SYSCALLS, "syscalls") ROW(GPU, "gpu")
/* clang-format on */

#define SIGNAL_ID(id, name) SIGNAL_##id,
enum signal_id { SIGNAL_ROWS(SIGNAL_ID) SIGNAL_COUNT };
/* Those before this are on unless switched off. The rest are there only if chosen, or found. */
enum { USUAL_SIGNALS = SIGNAL_SYSCALLS };

#define NAME_OF_ROW(id, name) name,

static inline const char *signal_name(enum signal_id signal)
{
    static const char *const names[] = {SIGNAL_ROWS(NAME_OF_ROW)};

    return names[signal];
}
