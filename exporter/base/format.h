/* Quantities as people read them. Results live in the returned struct, for one expression. */
#pragma once

#include <stdint.h>

struct formatted {
    char text[40];
};

/* "850 us", "12.3 ms", "4.20 s", "3 min 20 s", "5 h 02 min". */
struct formatted format_duration(uint64_t ns);
struct formatted format_bytes(uint64_t bytes);
/* RFC 3339 in UTC, to the millisecond. */
struct formatted format_timestamp(uint64_t unix_ns);
/* "2031-05-04 10:15:00", in UTC. */
struct formatted format_clock(uint64_t unix_ns);
