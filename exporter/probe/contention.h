/* The kernel's word, as it happens, that a protected workload queued behind one that yields. */
#pragma once

#include <stdint.h>

#include "bpf/contention.h"
#include "exporter/base/error.h"

struct contention;

typedef void (*contention_handler)(void *context, const struct contention_event *event);

/* No workload's target may be under `least_target_ns`. */
int contention_start(const char *root, uint64_t least_target_ns, contention_handler handler,
                     void *context, struct contention **ret_contention, struct error *error);
void contention_free(struct contention *contention);
DEFINE_AUTO(struct contention *, contention_free)

/* `target_ns` is 0 for a workload that yields. */
int contention_add(struct contention *contention, uint64_t cgroup, uint64_t target_ns);
void contention_remove(struct contention *contention, uint64_t cgroup);

int contention_fd(const struct contention *contention);
void contention_read(struct contention *contention);
uint64_t contention_lost(const struct contention *contention);
