#pragma once

#include "exporter/model/syscall_names.h"

/* What a thread is in the kernel for. The text is static. */
static inline const char *call_name(int number)
{
    return number < 0 ? "page fault" : syscall_name(number) ?: "other";
}
