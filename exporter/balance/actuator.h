/* Turns a setting into the values of cgroup v2 or of the v1 cpu controller. */
#pragma once

#include "exporter/balance/knobs.h"
#include "exporter/balance/restraint.h"

/* Whether the cgroup has the cpu controller and, if `to_write`, lets this process set it. */
int actuator_check(const struct knobs *knobs, const char *cgroup, bool to_write,
                   struct error *error);

/*
 * No value goes above its original. Fails with -ESTALE if somebody else has set one, and with
 * -ENOENT if the cgroup is gone. knobs_restore() undoes it, also after a failure.
 */
int actuator_set(struct knobs *knobs, const char *cgroup, const struct cpu_setting *setting,
                 struct error *error);
