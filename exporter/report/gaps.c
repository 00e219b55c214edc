#include "exporter/report/gaps.h"

#include <inttypes.h>

#include "exporter/base/clock.h"

#define ADD_GAP(gap, name, ...)                                                                    \
    (snprintf((gap)->what, sizeof((gap)->what), "%s", name),                                       \
     snprintf((gap)->why, sizeof((gap)->why), __VA_ARGS__), (gap) + 1)

static bool any_measured(const struct sum *sum, enum signal_id signal)
{
    if (signal == SIGNAL_WALL)
        return sum_has_wall(sum);
    for (int total = 0; total < TOTAL_COUNT; total++)
        if (quantities[total].signal == signal && sum->measured[total])
            return true;
    return false;
}

/* What the node missed is not known to be this run's, so it is told only where it could matter. */
static bool missed_enough(const struct sum *sum, enum signal_id signal)
{
    const uint64_t *totals = sum->totals;
    uint64_t requests =
        totals[TOTAL_BLOCK_READS] + totals[TOTAL_BLOCK_WRITES] + totals[TOTAL_BLOCK_FLUSHES];
    uint64_t missed = totals[TOTAL_LOST + signal];

    if (signal == SIGNAL_BLOCK)
        return 100 * totals[TOTAL_DISK] > sum->observed_ns && 100 * missed > requests;
    return 100 * missed > (signal == SIGNAL_TCP ? totals[TOTAL_TCP_RETRANSMITTED] : 0);
}

static struct gap *add_signal_gaps(const struct summary *summary, enum signal_id signal,
                                   struct gap *gap)
{
    const char *why = attrs_string(&summary->sum.facts, not_measured_key(signal));
    bool measured = any_measured(&summary->sum, signal);

    /* A run of the first release lacks no signal that it could have had. */
    if (why[0] || (!measured && signal < SIGNAL_WALL))
        gap = ADD_GAP(gap, signal_name(signal), "%s%s", measured ? "for part of the run: " : "",
                      why[0] ? why : "the spans do not have it");
    if (missed_enough(&summary->sum, signal))
        gap = ADD_GAP(gap, signal_name(signal),
                      "the totals may be short, as the agent missed %" PRIu64
                      " occurrences on the node; its metric runprobe.agent.lost says why, and "
                      "docs/runbooks.md what to change",
                      summary->sum.totals[TOTAL_LOST + signal]);
    return gap;
}

size_t summary_headless_pods(const struct summary *summary)
{
    size_t pods = 0;

    for (size_t i = 0; !summary->zoomed && i < summary->replica_count; i++)
        pods += summary->replicas[i].first_sequence > 0;
    return pods;
}

uint64_t summary_unobserved_ns(const struct summary *summary)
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

/* NULL unless frames are missing from a run that seems to be Python's. */
static const char *why_no_frames(const struct sum *sum)
{
    const char *why = attrs_string(&sum->facts, "runprobe.not_measured.frames");

    for (int phase = 0; phase < PHASES; phase++)
        if (sum->totals[TOTAL_PHASE + phase])
            return NULL;
    if (why[0])
        return why;
    return sum->totals[TOTAL_LOOP_CPU] >= NS_PER_S &&
                   strstr(attrs_string(&sum->facts, "runprobe.loop.thread"), "python")
               ? "no CPython 3.8 to 3.14 on glibc was found, so there are no lines and no phases"
               : NULL;
}

static struct gap *add_gpu_gap(const struct summary *summary, struct gap *gap)
{
    const struct sum *sum = &summary->sum;
    const char *why = attrs_string(&sum->facts, not_measured_key(SIGNAL_GPU));
    bool is_seen = sum_gpu_time_s(sum) > 0;

    if (is_seen && !gpu_use_is_known(sum))
        return ADD_GAP(gap, "gpu", "%s",
                       why[0] ? why
                              : "how busy the GPUs were, as NVML does not "
                                "tell that for a MIG slice, or for one of several users");
    if (why[0])
        return ADD_GAP(gap, "gpu", "%s%s", is_seen ? "for part of the run: " : "", why);
    if (is_seen || !any_replica_has(summary, "runprobe.pod.gpus"))
        return gap;
    return ADD_GAP(gap, "gpu", "%s",
                   sum->measured[TOTAL_GPU_BUSY]
                       ? "no process of the run was seen on a GPU: it used none, or the agent "
                         "lacks the host's pids"
                       : "time on the GPUs is not seen; check their use next, with DCGM or the "
                         "PyTorch profiler");
}

size_t summary_gaps(const struct summary *summary, struct gap gaps[SUMMARY_MAX_GAPS])
{
    uint64_t missing_ns = summary_unobserved_ns(summary);
    struct gap *gap = gaps;

    for (int signal = 0; signal < SIGNAL_GPU; signal++)
        gap = add_signal_gaps(summary, signal, gap);
    if (sum_has_wall(&summary->sum) && why_no_frames(&summary->sum))
        gap = ADD_GAP(gap, "frames", "%s", why_no_frames(&summary->sum));
    if (missing_ns >= NS_PER_MS)
        gap = ADD_GAP(gap, "time",
                      "%.3f s between spans: the agent was not running, or spans are missing",
                      seconds_of(missing_ns));
    if (summary->unreadable_spans)
        gap = ADD_GAP(gap, "spans",
                      "%" PRIu64 " could not be read: damaged, or from a newer runprobe",
                      summary->unreadable_spans);
    gap = add_gpu_gap(summary, gap);
    if (any_replica_has(summary, "runprobe.pod.rdma_devices"))
        gap = ADD_GAP(
            gap, "rdma",
            "RDMA bypasses the kernel; check NCCL_DEBUG=INFO and the ports' error counters next");
    if (summary->sum.measured[TOTAL_TCP_RETRANSMITTED])
        gap = ADD_GAP(
            gap, "tcp.download_loss", "packet loss on downloads, %s: the far end retransmits those",
            sum_has_wall(&summary->sum) ? "unless segments then come out of order" : "of any kind");
    return gap - gaps;
}
