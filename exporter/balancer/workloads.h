/* Who is protected, and who yields. */
#pragma once

#include "exporter/balancer/state.h"

/* Makes `policy` from the settings, and refuses one that does not fit this host. */
int workloads_resolve_policy(struct balancer *balancer, struct error *error);
void workloads_scan(struct balancer *balancer);
/* Lets go of them all, and writes their last spans. */
void workloads_clear(struct balancer *balancer);
