/*
 * Whether a pod writes to its run's traces or to traces of its own. No agent sees a whole run, so a
 * pod shares only if its own labels show that few others can.
 */
#pragma once

#include "exporter/model/span.h"

enum { MOST_SHARING_PODS = 16 };

bool placement_shares(const struct span *window);
/* Among how many pods a trace's bytes are divided. */
int64_t placement_parts(const struct span *span, bool shares);
/* What the run trace says of a pod that has its own, from `origin_ns` to the end of `span`. */
void placement_entry(const struct span *span, const struct trace_id *run, uint64_t origin_ns,
                     struct arena *arena, struct span *ret_entry);
