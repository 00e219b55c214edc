#include "exporter/model/totals.h"

#include <stdio.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"

const char *const reason_names[REASON_COUNT] = {
    "runqueue", "throttled", "disk", "remote_fs", "memory", "blocked", "sleep",
};

const struct total_info total_infos[TOTAL_COUNT] = {
    [TOTAL_CPU_TIME] = {SIGNAL_OFFCPU, "cpu", "time_s"},
    [TOTAL_OFFCPU + REASON_RUNQUEUE] = {SIGNAL_OFFCPU, "offcpu", "runqueue_s"},
    [TOTAL_OFFCPU + REASON_THROTTLED] = {SIGNAL_OFFCPU, "offcpu", "throttled_s"},
    [TOTAL_OFFCPU + REASON_DISK] = {SIGNAL_OFFCPU, "offcpu", "disk_s"},
    [TOTAL_OFFCPU + REASON_REMOTE_FS] = {SIGNAL_OFFCPU, "offcpu", "remote_fs_s"},
    [TOTAL_OFFCPU + REASON_MEMORY] = {SIGNAL_OFFCPU, "offcpu", "memory_s"},
    [TOTAL_OFFCPU + REASON_BLOCKED] = {SIGNAL_OFFCPU, "offcpu", "blocked_s"},
    [TOTAL_OFFCPU + REASON_SLEEP] = {SIGNAL_OFFCPU, "offcpu", "sleep_s"},
    [TOTAL_RUNQUEUE_OWN] = {SIGNAL_OFFCPU, "runqueue", "own_s"},
    [TOTAL_RUNQUEUE_WORKLOADS] = {SIGNAL_OFFCPU, "runqueue", "workloads_s"},
    [TOTAL_RUNQUEUE_SYSTEM] = {SIGNAL_OFFCPU, "runqueue", "system_s"},
    [TOTAL_RUNQUEUE_WAKEUP] = {SIGNAL_OFFCPU, "runqueue", "wakeup_s"},
    [TOTAL_DNS_QUERIES] = {SIGNAL_DNS, "dns", "queries"},
    [TOTAL_DNS_TIMEOUTS] = {SIGNAL_DNS, "dns", "timeouts"},
    [TOTAL_DNS_NXDOMAIN] = {SIGNAL_DNS, "dns", "nxdomain"},
    [TOTAL_DNS_FAILURES] = {SIGNAL_DNS, "dns", "failures"},
    [TOTAL_DNS_TIME] = {SIGNAL_DNS, "dns", "time_s"},
    [TOTAL_DNS_WAIT] = {SIGNAL_DNS, "dns", "wait_s"},
    [TOTAL_DNS_TIMEOUT_WAIT] = {SIGNAL_DNS, "dns", "timeout_wait_s"},
    [TOTAL_DNS_SEARCHES] = {SIGNAL_DNS, "dns", "searches"},
    [TOTAL_DNS_SEARCH_MISSES] = {SIGNAL_DNS, "dns", "search_misses"},
    [TOTAL_DNS_SEARCH_WAIT] = {SIGNAL_DNS, "dns", "search_wait_s"},
    [TOTAL_TCP_RETRANSMITTED] = {SIGNAL_TCP, "tcp", "retransmitted_segments"},
    [TOTAL_TCP_CONNECT] = {SIGNAL_TCP, "tcp", "connect_segments"},
    [TOTAL_TCP_AFTER_TIMEOUT] = {SIGNAL_TCP, "tcp", "timeout_segments"},
    [TOTAL_TCP_TIMEOUTS] = {SIGNAL_TCP, "tcp", "timeouts"},
    [TOTAL_TCP_TIMEOUT_TIME] = {SIGNAL_TCP, "tcp", "timeout_s"},
    [TOTAL_TCP_PROBE_TIME] = {SIGNAL_TCP, "tcp", "probe_s"},
    [TOTAL_TCP_AFFECTED] = {SIGNAL_TCP, "tcp", "affected_segments"},
    [TOTAL_BLOCK_READS] = {SIGNAL_BLOCK, "block", "reads"},
    [TOTAL_BLOCK_WRITES] = {SIGNAL_BLOCK, "block", "writes"},
    [TOTAL_BLOCK_FLUSHES] = {SIGNAL_BLOCK, "block", "flushes"},
    [TOTAL_BLOCK_READ_BYTES] = {SIGNAL_BLOCK, "block", "read_bytes"},
    [TOTAL_BLOCK_WRITE_BYTES] = {SIGNAL_BLOCK, "block", "write_bytes"},
    [TOTAL_BLOCK_TIME] = {SIGNAL_BLOCK, "block", "time_s"},
    [TOTAL_BLOCK_QUEUE_TIME] = {SIGNAL_BLOCK, "block", "queue_s"},
    [TOTAL_BLOCK_DEVICE_TIME] = {SIGNAL_BLOCK, "block", "device_s"},
    [TOTAL_BLOCK_ERRORS] = {SIGNAL_BLOCK, "block", "errors"},
    [TOTAL_PROCESS_STARTS] = {SIGNAL_PROCESS, "process", "starts"},
    [TOTAL_PROCESS_FAILURES] = {SIGNAL_PROCESS, "process", "failures"},
    [TOTAL_PROCESS_OOM_KILLS] = {SIGNAL_PROCESS, "process", "oom_kills"},
};

const char *total_attr_key(enum total total, char key[ATTR_KEY_SIZE])
{
    snprintf(key, ATTR_KEY_SIZE, "runprobe.%s.%s", total_infos[total].group,
             total_infos[total].key);
    return key;
}

const char *stall_attr_key(enum reason reason, const char *bound, char key[ATTR_KEY_SIZE])
{
    snprintf(key, ATTR_KEY_SIZE, "runprobe.stall.%s_%s_s", reason_names[reason], bound);
    return key;
}

bool key_is_time(const char *key)
{
    return text_ends_with(key, "_s");
}

uint64_t ns_of(double seconds)
{
    return seconds > 0 && seconds < 1.8e10 ? (uint64_t)(seconds * (double)NS_PER_S + 0.5) : 0;
}
