/* Whether a probe may read a workload's memory on this kernel. */
#pragma once

#include <stdbool.h>

/*
 * With hardened usercopy, such a read can freeze every CPU on 5.19 to 6.1.35, 6.2, and 6.3.0 to
 * 6.3.9. BTF does not show the fix. The arguments are `uname -r`, `uname -v` and Ubuntu's
 * /proc/version_signature, or "".
 */
bool user_memory_is_safe(const char *release, const char *version, const char *signature);
/* NULL if the running kernel is safe, or else why frames are missing. */
const char *user_memory_why_not(void);
