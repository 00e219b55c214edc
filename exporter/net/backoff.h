/* How long to wait before the next attempt. */
#pragma once

#include <stdbool.h>

#include "exporter/base/clock.h"

#define BACKOFF_MAX_ASKED_NS (300 * NS_PER_S)

/* Starts as {0}, and again after a success. */
struct backoff {
    uint64_t last_ns;
};

/*
 * Doubles from 1 s to 30 s, or from 0.1 s to 1 s when `hurried`, and adds up to a quarter by
 * `random`. A delay that the server asked for is the least, up to BACKOFF_MAX_ASKED_NS.
 */
uint64_t backoff_next_ns(struct backoff *backoff, uint64_t asked_ns, bool hurried, uint32_t random);
