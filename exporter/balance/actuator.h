/* Turns a setting into the values of cgroup v2 or of the v1 cpu controller. */
#pragma once

#include "exporter/balance/gauges.h"
#include "exporter/balance/knobs.h"
#include "exporter/balance/restraint.h"

/* Whether the cgroup has the resource's controller and, if `to_write`, lets this process set it. */
int actuator_check(const struct knobs *knobs, const char *cgroup, enum resource resource,
                   bool to_write, struct error *error);

/*
 * No value goes above its original. Fails with -ESTALE if somebody else has set one, and with
 * -ENOENT if the cgroup is gone. knobs_restore() undoes it, also after a failure.
 */
int actuator_set(struct knobs *knobs, const char *cgroup, const struct cpu_setting *setting,
                 struct error *error);
/* Likewise. Reads and writes may each reach the limit; with 0 the original stands. */
int actuator_limit_io(struct knobs *knobs, const char *cgroup, const char *device,
                      uint64_t bytes_per_s, struct error *error);
/* Likewise. Call it again and again: it gets there by steps, and follows what is not cache. */
int actuator_limit_cache(struct knobs *knobs, const char *cgroup, const struct memory_gauge *now,
                         uint64_t bytes, struct error *error);
