/* From what workloads do with disks, memory and the network to the limits of those that yield. */
#pragma once

#include "exporter/balancer/state.h"

/* Returns when the next review is due. */
uint64_t rations_review(struct balancer *balancer);
void rations_release(struct balancer *balancer, struct workload *workload);
