/* The only writer of cgroup files. No value changes before its original is in the journal. */
#pragma once

#include <limits.h>

#include "exporter/balance/journal.h"
#include "exporter/model/resource.h"

/* The cpu controller's tree, which on cgroup v2 is every controller's. A cgroup is a path from its
 * top, with a leading slash. */
struct knobs {
    char mount[PATH_MAX];
    bool v1;
    struct journal journal;
};

struct knob_value {
    char text[KNOB_VALUE_SIZE];
};

int knob_read(const struct knobs *knobs, const char *cgroup, enum knob knob,
              struct knob_value *ret_value);
/* The value as it was before any change. */
int knob_original(const struct knobs *knobs, const char *cgroup, enum knob knob,
                  struct knob_value *ret_value);
/* The same for io.max, which has a line for each device. One line is changed at a time. */
int knob_original_of_device(const struct knobs *knobs, const char *cgroup, const char *device,
                            struct knob_value *ret_value);
int knob_change(struct knobs *knobs, const char *cgroup, enum knob knob, const char *value,
                struct error *error);
/* Sets cpu.idle, which takes over the weight and leaves the default one behind. */
int knob_change_idle(struct knobs *knobs, const char *cgroup, bool idle, struct error *error);

/* These take the cgroups under `cgroup` too, and "" is the whole tree. */

/* -ESTALE if somebody else has set a value of the CPU that was ours. */
int knobs_check(struct knobs *knobs, const char *cgroup, struct error *error);
/* Puts back the values that are still ours, and returns their count. Failures stay journalled. */
int knobs_restore(struct knobs *knobs, const char *cgroup, struct error *error);
int knobs_restore_resource(struct knobs *knobs, const char *cgroup, enum resource resource,
                           struct error *error);
