/* The causes that a report tells of: those in the spans, and one that it takes out of them. */
#pragma once

#include "exporter/model/cost.h"

enum { CAUSE_YIELDED = CAUSE_COUNT, REPORT_CAUSES };

struct report_costs {
    uint64_t ns[REPORT_CAUSES][ESTIMATES];
};

static inline const char *cause_name(int cause)
{
    return cause == CAUSE_YIELDED ? "yielded" : cause_names[cause];
}
