/* Times in a run, in each form that reports print them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/error.h"

/* What a moment is counted from. */
enum moment_base { MOMENT_EPOCH, MOMENT_RUN_START, MOMENT_MIDNIGHT, MOMENT_LEAP_YEAR };

/* Zero when unset. */
struct moment {
    uint64_t ns;
    enum moment_base base;
};

int moment_parse(const char *text, struct moment *ret_moment, struct error *error);
/* Since the Unix epoch. Of the times that lack a day or a year, the first in the run, or else the
 * nearest. */
uint64_t moment_in_run(struct moment moment, uint64_t start_ns, uint64_t end_ns);
