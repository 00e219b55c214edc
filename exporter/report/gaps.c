#include "exporter/report/gaps.h"

#include <inttypes.h>

#include "exporter/base/clock.h"

#define ADD_GAP(gap, name, ...)                                                                    \
    (snprintf((gap)->what, sizeof((gap)->what), "%s", name),                                       \
     snprintf((gap)->why, sizeof((gap)->why), __VA_ARGS__), (gap) + 1)

static bool any_measured(const struct sum *sum, enum signal_id signal)
{
    for (int total = 0; total < TOTAL_COUNT; total++)
        if (quantities[total].signal == signal && sum->measured[total])
            return true;
    return false;
}

static struct gap *add_signal_gaps(const struct summary *summary, enum signal_id signal,
                                   struct gap *gap)
{
    const char *why = attrs_string(&summary->sum.facts, not_measured_key(signal));
    bool measured = any_measured(&summary->sum, signal);

    if (why[0] || !measured)
        gap = ADD_GAP(gap, signal_name(signal), "%s%s", measured ? "for part of the run: " : "",
                      why[0] ? why : "the spans do not have it");
    if (summary->sum.totals[TOTAL_LOST + signal])
        gap = ADD_GAP(gap, signal_name(signal),
                      "the agent missed %" PRIu64
                      " occurrences on the node, which may have been this run's",
                      summary->sum.totals[TOTAL_LOST + signal]);
    return gap;
}

static uint64_t unobserved_ns(const struct summary *summary)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct replica *replica = &summary->replicas[i];
        uint64_t length = replica->sum.end_ns - replica->sum.start_ns;
        sum += length > replica->sum.observed_ns ? length - replica->sum.observed_ns : 0;
    }
    return sum;
}

static bool any_replica_has(const struct summary *summary, const char *key)
{
    for (size_t i = 0; i < summary->replica_count; i++)
        if (attrs_int(&summary->replicas[i].sum.facts, key, 0) > 0)
            return true;
    return false;
}

size_t summary_gaps(const struct summary *summary, struct gap gaps[SUMMARY_MAX_GAPS])
{
    uint64_t missing_ns = unobserved_ns(summary);
    struct gap *gap = gaps;

    for (int signal = 0; signal < SIGNAL_COUNT; signal++)
        gap = add_signal_gaps(summary, signal, gap);
    if (missing_ns >= NS_PER_MS)
        gap = ADD_GAP(gap, "time",
                      "%.3f s between spans: the agent was not running, or spans are missing",
                      seconds_of(missing_ns));
    if (summary->unreadable_spans)
        gap = ADD_GAP(gap, "spans",
                      "%" PRIu64 " could not be read: damaged, or from a newer runprobe",
                      summary->unreadable_spans);
    if (any_replica_has(summary, "runprobe.pod.gpus"))
        gap = ADD_GAP(gap, "gpu",
                      "time on the GPUs is not seen; check their use next, with DCGM or the "
                      "PyTorch profiler");
    if (any_replica_has(summary, "runprobe.pod.rdma_devices"))
        gap = ADD_GAP(
            gap, "rdma",
            "RDMA bypasses the kernel; check NCCL_DEBUG=INFO and the ports' error counters next");
    if (summary->sum.measured[TOTAL_TCP_RETRANSMITTED])
        gap = ADD_GAP(gap, "tcp.download_loss",
                      "packet loss on downloads: the far end retransmits those");
    return gap - gaps;
}
