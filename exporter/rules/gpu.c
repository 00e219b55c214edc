/* Findings that rest on a GPU's own word. */
#include <inttypes.h>
#include <math.h>

#include "exporter/rules/subject.h"

/* By NVIDIA's catalogue of Xid errors. */
static const struct {
    int xid;
    bool is_programs;
    const char *meaning;
} xids[] = {
    {13, true, "an exception in a kernel"},
    {31, true, "an access to memory that is not the program's"},
    {43, true, "a program that stopped after a fault"},
    {48, false, "an uncorrectable memory error"},
    {63, false, "memory that has to be retired"},
    {64, false, "memory that could not be retired"},
    {74, false, "a fault of NVLink"},
    {79, false, "it fell off the bus"},
    {94, false, "an uncorrectable memory error"},
    {95, false, "an uncorrectable memory error that spread"},
    {119, false, "its firmware did not answer"},
    {120, false, "a fault of its firmware"},
};

void find_gpu_error(struct findings *findings)
{
    const struct summary *summary = findings->diagnosis->summary;
    const struct worst_event *first =
        summary_event(summary, "runprobe.gpu.ecc") ?: summary_event(summary, "runprobe.gpu.xid");
    const uint64_t *totals = summary->sum.totals;
    size_t known = 0;

    if (!first)
        return;
    const struct attrs *attrs = &first->event.attrs;
    int64_t xid = attrs_int(attrs, "runprobe.gpu.xid", 0);
    struct finding *finding =
        add_finding(findings, "gpu_error", "a GPU's error", summary_replica_of(summary, first));

    while (known < ARRAY_SIZE(xids) && xids[known].xid != xid)
        known++;
    finding->fatal = true;
    finding->seconds[ESTIMATE_MOST] = seconds_of(finding->replica->sum.observed_ns);
    finding->start_ns = finding->end_ns = first->event.time_ns;
    SAY(finding->title, "A GPU reported an error");
    SAY(finding->summary, "%s (%s) reported ", attrs_string(attrs, "hw.id"),
        attrs_string(attrs, "hw.model"));
    if (xid)
        SAY_MORE(finding->summary, "Xid %" PRId64 "%s%s.", xid,
                 known < ARRAY_SIZE(xids) ? ": " : "",
                 known < ARRAY_SIZE(xids) ? xids[known].meaning : "");
    else
        SAY_MORE(finding->summary, "an uncorrectable memory error.");
    add_line(finding->evidence,
             "Xid errors in the run: %" PRIu64 ". Uncorrectable ECC errors: %" PRIu64 ".",
             totals[TOTAL_GPU_XIDS], totals[TOTAL_GPU_ECC_ERRORS]);
    SAY(finding->advice, "%s",
        known < ARRAY_SIZE(xids) && xids[known].is_programs
            ? "That is most often the program's fault. Rerun with CUDA_LAUNCH_BLOCKING=1 or under "
              "compute-sanitizer to find the line."
            : "Give the GPU's id and the node's kernel log (dmesg) to the node's owner, and rerun "
              "on another node from an earlier checkpoint.");
}

/* Ranks go at the pace of the slowest GPU, and it costs only the time in which they waited for it.
 */
void find_gpu_throttling(struct findings *findings)
{
    const struct diagnosis *diagnosis = findings->diagnosis;
    const struct summary *summary = diagnosis->summary;
    const struct replica *owner = NULL;
    const struct row *worst = NULL;

    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct breakdown *gpus = &summary->replicas[i].sum.breakdowns[BREAKDOWN_GPUS];

        for (const struct row *gpu = gpus->rows; gpu < gpus->rows + gpus->count; gpu++) {
            if (gpu->values[GPU_SLOWED] > (worst ? worst->values[GPU_SLOWED] : 0)) {
                worst = gpu;
                owner = &summary->replicas[i];
            }
        }
    }
    if (!worst)
        return;
    const uint64_t *ns = worst->values, *by = &owner->sum.totals[TOTAL_WALL];
    double slowed_s = seconds_of(ns[GPU_SLOWED]);
    double seconds =
        fmin(slowed_s, sum_has_wall(&owner->sum) ? seconds_of(by[WALL_GPU] + by[WALL_REPLICA])
                                                 : diagnosis->observed_s);
    bool is_hot = ns[GPU_HOT] >= ns[GPU_BRAKED];

    if (!diagnosis_matters(diagnosis, seconds))
        return;
    struct finding *finding = add_finding(findings, "gpu_throttled", "a throttled GPU", owner);
    finding->seconds[ESTIMATE_LIKELY] = finding->seconds[ESTIMATE_MOST] = seconds;
    /* Work that waits for memory does not slow with the clock. */
    finding->seconds[ESTIMATE_LEAST] = seconds / 4;
    finding->start_ns = owner->sum.start_ns;
    finding->end_ns = owner->sum.end_ns;
    SAY(finding->title, "A GPU was throttled");
    SAY(finding->summary, "%s (%s) lowered its clock for %s, %s.", worst->name, worst->note,
        DURATION(ns[GPU_HOT] + ns[GPU_BRAKED]),
        is_hot ? "as it was too hot" : "on a signal from its power supply or board");
    SAY(finding->advice, "Have the node's owner check that GPU's %s, and rerun on another node.",
        is_hot ? "cooling" : "power supply");
}
