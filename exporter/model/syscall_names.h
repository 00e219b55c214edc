/* This architecture's system calls, as the kernel's headers had them at the build. */
#pragma once

enum { MAX_CHOSEN_SYSCALLS = 16, SYSCALL_NAME_SIZE = 32 };

/* NULL for a number that has none. */
const char *syscall_name(int number);
/* -1 for a name that is none. */
int syscall_number(const char *name);
/* One more than the highest number. */
int syscall_numbers(void);
