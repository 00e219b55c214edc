/* The kernel's word of cgroups that are made, filled, emptied and removed under a root. */
#pragma once

#include <stdint.h>

#include "bpf/cgroups.h"
#include "exporter/base/error.h"

struct cgroup_notices;

typedef void (*cgroup_notice_handler)(void *context, const struct cgroup_notice *notice);

int cgroup_notices_start(const char *root, cgroup_notice_handler handler, void *context,
                         struct cgroup_notices **ret_notices, struct error *error);
void cgroup_notices_free(struct cgroup_notices *notices);
DEFINE_AUTO(struct cgroup_notices *, cgroup_notices_free)

int cgroup_notices_fd(const struct cgroup_notices *notices);
/* These two accept NULL. */
void cgroup_notices_read(struct cgroup_notices *notices);
uint64_t cgroup_notices_lost(const struct cgroup_notices *notices);
uint64_t cgroup_notices_kernel_memory(const struct cgroup_notices *notices, unsigned cpus);
