/* How large a BPF object's maps are on a host with so many CPUs. */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

/* Before loading: adds to each LRU map the entries that this host's CPUs keep for themselves. */
void maps_allow_for_cpus(struct bpf_object *object);
/*
 * The kernel memory that a loaded object's maps would take when full. Storage that lives in a
 * socket is left out, as it is charged to the socket's owner.
 */
uint64_t maps_memory(const struct bpf_object *object, unsigned cpus);
