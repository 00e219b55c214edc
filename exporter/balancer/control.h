/* From observations to settings. */
#pragma once

#include "exporter/balancer/state.h"

void control_on_contention(void *context, const struct contention_event *event);
/* Reviews the workloads that are due. Returns when the next one is. */
uint64_t control_review(struct balancer *balancer);
void control_release(struct balancer *balancer, struct workload *workload);
