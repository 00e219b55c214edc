/* A user's additions to the table of phases. */
#pragma once

#include "exporter/model/quantities.h"

enum { MAX_PHASE_RULES = 64 };

/* Both are shell patterns. */
struct phase_rule {
    char file[96], function[64];
    enum phase phase;
};

struct phase_rules {
    struct phase_rule items[MAX_PHASE_RULES];
    size_t count;
};
