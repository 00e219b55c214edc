/* Log lines, metrics and spans. */
#pragma once

#include "exporter/balancer/state.h"

/* `workload` has its restraint from after the action, and the waiters that it was for. */
void telemetry_note_action(struct balancer *balancer, struct workload *workload,
                           const struct restraint *before, uint64_t wait_ns, uint64_t now_ns);
void telemetry_note_ration(struct balancer *balancer, struct workload *workload,
                           enum resource resource, const struct ration *before, uint64_t wait_ns,
                           uint64_t now_ns);
/* For a waiter that joins a restraint which stands already. */
void telemetry_note_waiter(const struct balancer *balancer, const struct workload *workload,
                           struct workload *waiter, uint64_t wait_ns, uint64_t now_ns);
/* Writes a span if one is due, or with `last` if there is anything left to tell. */
void telemetry_write_span(struct balancer *balancer, struct workload *workload, bool last);
void telemetry_fill_metrics(struct balancer *balancer, struct arena *arena,
                            struct metric_set *ret_set);
