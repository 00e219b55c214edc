/* What a signal says about itself. */
#pragma once

#include <stdint.h>

enum { PROBE_LOSS_KINDS = 7 };

struct probe_stats {
    uint64_t losses[PROBE_LOSS_KINDS];
    uint64_t lost;           /* the losses that leave totals short */
    uint64_t events_skipped; /* by the rate limit, which is no loss */
    uint64_t last_read_ns;   /* since the Unix epoch; 0 before the first good reading */
    uint64_t sampling_cpu_ns, sampling_slowdown; /* of the wall account */
};
