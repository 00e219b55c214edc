/* The signals, by the names that flags, metrics and reports use. */
#pragma once

/* clang-format off */
#define SIGNAL_ROWS(ROW) \
    ROW(DNS, "dns") ROW(TCP, "tcp") ROW(OFFCPU, "offcpu") ROW(BLOCK, "block") ROW(PROCESS, "process") \
    ROW(WALL, "wall") ROW(GPU, "gpu")
/* clang-format on */

#define SIGNAL_ID(id, name) SIGNAL_##id,
enum signal_id { SIGNAL_ROWS(SIGNAL_ID) SIGNAL_COUNT };
/* Every host can have those before the GPU's, and one that lacks any is at fault. */
enum { KERNEL_SIGNALS = SIGNAL_GPU };

#define NAME_OF_ROW(id, name) name,

static inline const char *signal_name(enum signal_id signal)
{
    static const char *const names[] = {SIGNAL_ROWS(NAME_OF_ROW)};

    return names[signal];
}
