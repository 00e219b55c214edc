/* All the signals together. One that cannot load is off, with its reason, and the others go on. */
#pragma once

#include "exporter/base/error.h"
#include "exporter/probe/probe_stats.h"
#include "exporter/probe/sink.h"

enum { PROBE_MAX_TABLES = 8 };

extern const char *const probe_loss_names[PROBE_LOSS_KINDS];

/* A kernel map that refuses entries when it is full. */
struct probe_table {
    char name[32];
    size_t used, limit;
};

struct probes;

/* Fails for what stops every signal: no privilege, no BTF. */
int probes_check_host(struct error *error);
/* Whether the kernel lacks what every signal needs. */
bool probes_kernel_is_too_old(void);
/* `options` must outlive the probes. */
int probes_start(const struct probe_options *options, struct probes **ret_probes,
                 struct error *error);
/* Apart, since it starts a thread. Waits up to `wait_ns` to hear whether NVML works. */
void probes_start_gpus(struct probes *probes, uint64_t wait_ns);
void probes_want_gpus(struct probes *probes, bool are_wanted);
/* False for system calls when none is chosen, and for GPUs on a host without NVML. */
bool probes_expect(const struct probes *probes, enum signal_id signal);
/* For a host that cannot be watched: every signal is off, for the same reason. */
int probes_new_off(const struct error *why, struct probes **ret_probes);
void probes_free(struct probes *probes);
DEFINE_AUTO(struct probes *, probes_free)

/* Whether the kernel lets this thread, with the capabilities that it has now, go on reading. */
bool probes_can_be_read(const struct probes *probes);
/* For each signal, NULL if it is on. */
const char *const *probes_why_off(const struct probes *probes);
/* Readable when a ring should be read before the next tick; -1 for a signal that is off. */
int probes_ring_fd(const struct probes *probes, enum signal_id signal);
void probes_read_events(struct probes *probes);
/* Once a second. True if a reading should not wait. */
bool probes_tick(struct probes *probes);
/* Hands the sink all that was measured since the last reading. */
void probes_read(struct probes *probes, bool last);
void probes_next_window(struct probes *probes);
/* What the maps would take when full, on a host with that many CPUs. */
uint64_t probes_kernel_memory(struct probes *probes, unsigned cpus);
void probes_stats(const struct probes *probes, enum signal_id signal,
                  struct probe_stats *ret_stats);
/* Returns how many there are. It counts their entries, so it is for snapshots only. */
size_t probes_tables(const struct probes *probes, enum signal_id signal,
                     struct probe_table tables[PROBE_MAX_TABLES]);
const char *probes_libbpf_version(void);
