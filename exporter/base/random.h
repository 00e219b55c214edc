#pragma once

#include <stdint.h>
#include <sys/random.h>

#include "exporter/base/clock.h"

/* Never 0. For ids, which must differ but need not be secret. */
static inline uint64_t random_id(void)
{
    uint64_t id = 0;

    return getrandom(&id, sizeof(id), GRND_NONBLOCK) == sizeof(id) && id ? id : clock_wall_ns();
}
