/* What the workloads of `balance` send, how long it queues, and the pace of those that yield. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/egress.h"
#include "exporter/base/error.h"

struct egress;

/* Without `paces`, only the program that observes is loaded. */
int egress_start(const char *root, bool paces, struct egress **ret_egress, struct error *error);
void egress_free(struct egress *egress);
DEFINE_AUTO(struct egress *, egress_free)

int egress_add(struct egress *egress, uint64_t cgroup, bool yields);
void egress_remove(struct egress *egress, uint64_t cgroup);
struct sender egress_read(const struct egress *egress, uint64_t cgroup);
/* 0 for no limit. */
int egress_set_pace(struct egress *egress, uint64_t cgroup, uint64_t bytes_per_s);
