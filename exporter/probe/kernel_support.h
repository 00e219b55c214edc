/* What the running kernel and this process's privileges allow. */
#pragma once

#include <stdbool.h>

#include "exporter/base/error.h"

struct btf;

/* A type, a function, or a member of a struct or an enum, that must be in the kernel's BTF. */
struct kernel_need {
    const char *type, *member;
    const char *fix;
};

#define FIX_NEWER_KERNEL "use Linux 5.15 or later"

/* With NULL, only checks that there is BTF to load. */
int kernel_btf_load(struct btf **ret_btf, struct error *error);
/* `member` may be NULL. */
int kernel_has(const struct btf *btf, const char *type, const char *member);
/* `needs` ends with an empty one. */
int kernel_check_needs(const struct btf *btf, const struct kernel_need *needs, struct error *error);
/* -1 if there is no such tracepoint. */
int kernel_tracepoint_arguments(const struct btf *btf, const char *name);
/* By trying it: arm64 can only from 6.4, and a kernel may be built or set not to. */
bool kernel_hooks_function(const struct btf *btf, const char *name);

/* Ask it only with CAP_BPF, without which an older kernel denies the call by itself. */
bool seccomp_denies_bpf(void);

/* `capability` is CAP_BPF, CAP_PERFMON or CAP_NET_ADMIN. */
int require_capability(int capability, struct error *error);
