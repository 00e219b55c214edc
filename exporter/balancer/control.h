/* From observations to settings. */
#pragma once

#include "exporter/balancer/state.h"

void control_on_contention(void *context, const struct contention_event *event);
/* Reviews the workloads that are due. Returns when the next one is. */
uint64_t control_review(struct balancer *balancer);
void control_release(struct balancer *balancer, struct workload *workload);

/* Puts back one resource's values. What fails is counted, and marked in `to_restore`. */
void control_restore(struct balancer *balancer, struct workload *workload, enum resource resource);
/* Takes the result of setting a value, and logs and counts a failure. */
bool control_went_well(struct balancer *balancer, const struct workload *workload, int result,
                       const struct error *error);
