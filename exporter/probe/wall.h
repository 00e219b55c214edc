/* The wall account's reader, a part of the off-CPU probe. Each does nothing while it is off. */
#pragma once

#include "exporter/probe/offcpu_events.h"
#include "exporter/probe/probe_stats.h"

extern const struct kernel_need wall_needs[];

/* Before the object is loaded, and after. */
void wall_configure(struct probe *probe, const struct btf *btf);
int wall_open(struct probe *probe);
void wall_close(struct wall_reader *wall);
/* Once a second. */
void wall_tick(struct probe *probe);
/* Hands the sink each pod's history since the last time. */
void wall_read(struct probe *probe);
/* Only while it is on. */
void wall_stats(const struct probe *probe, struct probe_stats *stats);
