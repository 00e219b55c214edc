/* The sums that a span carries and a report adds up. Times are nanoseconds here, seconds outside.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "exporter/model/signal.h"

enum reason {
    REASON_RUNQUEUE,
    REASON_THROTTLED,
    REASON_DISK,
    REASON_REMOTE_FS,
    REASON_MEMORY,
    REASON_BLOCKED,
    REASON_SLEEP,
    REASON_COUNT,
    STALL_COUNT = REASON_SLEEP, /* the reasons that a thread did not choose */
};

extern const char *const reason_names[REASON_COUNT];

enum total {
    TOTAL_CPU_TIME,
    TOTAL_OFFCPU, /* plus an enum reason */
    TOTAL_RUNQUEUE_OWN = TOTAL_OFFCPU + REASON_COUNT,
    TOTAL_RUNQUEUE_WORKLOADS,
    TOTAL_RUNQUEUE_SYSTEM,
    TOTAL_RUNQUEUE_WAKEUP,
    TOTAL_DNS_QUERIES,
    TOTAL_DNS_TIMEOUTS,
    TOTAL_DNS_NXDOMAIN,
    TOTAL_DNS_FAILURES,
    TOTAL_DNS_TIME,
    TOTAL_DNS_WAIT,
    TOTAL_DNS_TIMEOUT_WAIT,
    TOTAL_DNS_SEARCHES,
    TOTAL_DNS_SEARCH_MISSES,
    TOTAL_DNS_SEARCH_WAIT,
    TOTAL_TCP_RETRANSMITTED,
    TOTAL_TCP_CONNECT,
    TOTAL_TCP_AFTER_TIMEOUT,
    TOTAL_TCP_TIMEOUTS,
    TOTAL_TCP_TIMEOUT_TIME,
    TOTAL_TCP_PROBE_TIME,
    TOTAL_TCP_AFFECTED,
    TOTAL_BLOCK_READS,
    TOTAL_BLOCK_WRITES,
    TOTAL_BLOCK_FLUSHES,
    TOTAL_BLOCK_READ_BYTES,
    TOTAL_BLOCK_WRITE_BYTES,
    TOTAL_BLOCK_TIME,
    TOTAL_BLOCK_QUEUE_TIME,
    TOTAL_BLOCK_DEVICE_TIME,
    TOTAL_BLOCK_ERRORS,
    TOTAL_PROCESS_STARTS,
    TOTAL_PROCESS_FAILURES,
    TOTAL_PROCESS_OOM_KILLS,
    TOTAL_COUNT,
};

/* Its attribute is runprobe.GROUP.KEY, and its place in a report totals.GROUP.KEY. */
struct total_info {
    enum signal_id signal;
    const char *group, *key;
};

extern const struct total_info total_infos[TOTAL_COUNT];

enum { ATTR_KEY_SIZE = 64 };

const char *total_attr_key(enum total total, char key[ATTR_KEY_SIZE]);
/* `bound` is "min" or "max". */
const char *stall_attr_key(enum reason reason, const char *bound, char key[ATTR_KEY_SIZE]);

/* A key that ends in _s holds seconds. */
bool key_is_time(const char *key);
/* The inverse of seconds_of(), and 0 for what is not a duration. */
uint64_t ns_of(double seconds);
