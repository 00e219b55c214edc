/* Ranks that have all stopped, and the rank that ended before the others. */
#pragma once

#include "exporter/rules/subject.h"

struct first_end {
    const struct replica *replica; /* NULL if no rank is known to have ended first */
    struct rank_end end;
};

/* Of the latest replicas that move together. */
struct first_end first_end_of(const struct summary *summary);
/* "Rank 3 of worker-1 died first, of SIGSEGV." */
struct phrase first_end_phrase(const struct summary *summary, const struct first_end *first);
