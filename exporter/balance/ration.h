/* How much of a disk, of memory or of the network one yielding workload keeps, as a pure function.
 */
#pragma once

#include "exporter/balance/restraint.h"

/* Amounts are bytes a second, or for memory the bytes of page cache. */
struct ration_terms {
    uint64_t hold_ns, cool_down_ns;
    double floor;
    bool is_rate; /* it takes effect at once, so a cut can be judged and the limit lent */
    bool dry_run;
};

struct ration_sight {
    uint64_t now_ns;
    bool busy;     /* a protected workload that waited lately is using the resource */
    double strain; /* how long the protected waited, over their target; negative if unknown */
    double used;
};

/* Starts as {0}. Times are monotonic. */
struct ration {
    bool active, lending;
    double limit;

    uint64_t hold_ns, pressed_ns, busy_ns, released_ns, barred_until_ns;
    double first_strain, cut_strain; /* before the first cut, and before the last */
    int futile_cuts;
    struct trial {
        uint64_t start_ns;
        double strain;
        int sights;
    } trial;
};

struct ration ration_next(const struct ration_terms *terms, struct ration state,
                          const struct ration_sight *seen);
/* Lets go, and stays away for one hold. */
struct ration ration_withdraw(const struct ration_terms *terms, struct ration state,
                              uint64_t now_ns);
enum balance_action ration_action(const struct ration *before, const struct ration *after);
