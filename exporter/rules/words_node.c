/* The words for what the node did to a run: its CPUs, disks and memory. */
#include <math.h>

#include "exporter/rules/subject.h"

/* The cores that the work would keep busy if the time lost to `cause` were not. */
static double cores_wanted(const struct subject *subject, enum cause cause)
{
    double free_s =
        subject->observed_s - seconds_of(sum_cost(&subject->replica->sum, cause)[ESTIMATE_LIKELY]);

    return fmax(ceil(seconds_of(subject->totals[TOTAL_CPU_TIME]) /
                         fmax(free_s, 0.02 * subject->observed_s) -
                     0.1),
                1);
}

void word_throttled(const struct subject *subject, struct finding *out)
{
    double limit = subject->replica->throttling_cores ?: limit_of(subject, "cpu_cores");
    double wanted = fmax(cores_wanted(subject, CAUSE_THROTTLED), floor(limit) + 1);

    SAY(out->summary, "The run used up its CPU quota and was stopped until the next period.");
    if (limit > 0)
        add_line(out->evidence, "The limit %s %.3g cores.",
                 limit == limit_of(subject, "cpu_cores") ? "is" : "was then", limit);
    cite_threads(subject, REASON_THROTTLED, out);
    if (limit >= 2)
        SAY(out->advice,
            "Raise the CPU limit to %.0f cores, or set OMP_NUM_THREADS=%.0f so that the threads "
            "fit in the limit.",
            wanted, floor(limit));
    else
        SAY(out->advice, "Raise the CPU limit to %.0f %s.", wanted, wanted > 1 ? "cores" : "core");
}

void word_neighbor(const struct subject *subject, struct finding *out)
{
    const struct row *neighbor = worst_row(subject, BREAKDOWN_NEIGHBORS);

    SAY(out->summary, "The run was ready to work, but tasks outside it had the CPUs.");
    add_line(out->evidence, "Threads queued %s behind other workloads and %s behind the system.",
             DURATION(subject->totals[TOTAL_RUNQUEUE_WORKLOADS]),
             DURATION(subject->totals[TOTAL_RUNQUEUE_SYSTEM]));
    if (neighbor)
        add_line(out->evidence, "The worst neighbour was %s (%s).", neighbor->name,
                 DURATION(neighbor->values[0]));
    if (attrs_find(&subject->replica->sum.resource, "k8s.pod.uid"))
        SAY(out->advice,
            "Set the CPU request to %.0f, so that the scheduler keeps that much for this pod.",
            cores_wanted(subject, CAUSE_NEIGHBOR));
    else
        SAY(out->advice, "Move the other work off these CPUs (taskset), or lower its priority "
                         "(nice, chrt --idle).");
}

void word_yielded(const struct subject *subject, struct finding *out)
{
    static const char *const limited[RATIONS] = {"disk rate", "page cache", "egress"};
    static const char *const wanted[RESOURCE_COUNT] = {"a disk", "memory", "the network", "a CPU"};
    const struct yield *yielded = &subject->replica->yielded;
    uint64_t longest_ns = yielded->restrained_ns;
    enum resource longest = RESOURCE_CPU;

    for (int i = 0; i < RATIONS; i++) {
        if (yielded->rationed_ns[i])
            add_line(out->evidence, "runprobe balance limited its %s for %s.", limited[i],
                     DURATION(yielded->rationed_ns[i]));
        if (yielded->rationed_ns[i] > longest_ns)
            longest_ns = yielded->rationed_ns[longest = i];
    }
    SAY(out->summary,
        "The node's policy held the run back, so that a protected service would not "
        "wait for %s.",
        wanted[longest]);
    if (yielded->restrained_ns)
        add_line(out->evidence,
                 "runprobe balance restrained it for %s, with a floor of %.3g cores.",
                 DURATION(yielded->restrained_ns), yielded->floor_cores);
    if (yielded->quota_ns)
        add_line(out->evidence, "For %s of that, the throttling was by balance's own quota.",
                 DURATION(yielded->quota_ns));
    if (yielded->protected_class && yielded->protected_class[0])
        add_line(out->evidence, "It yielded to the class %s.", yielded->protected_class);
    SAY(out->advice, "Run it on a node with no protected service, or ask the node's owner for a "
                     "higher floor or another class.");
}

void word_oversubscribed(const struct subject *subject, struct finding *out)
{
    double cores = cores_usable(subject);

    SAY(out->summary, "The run has more busy threads than CPUs, so they queued behind each other.");
    add_line(out->evidence,
             "On average %.1f of its threads were queued behind its own, with %.0f %s to use.",
             seconds_of(subject->totals[TOTAL_RUNQUEUE_OWN]) / subject->observed_s, cores,
             cores > 1 ? "CPUs" : "CPU");
    if (subject->totals[TOTAL_WALL + WALL_SPIN] >= subject->replica->sum.observed_ns / 50)
        add_line(out->evidence,
                 "For %s the loop spun at a barrier, on a CPU that another thread needed.",
                 DURATION(subject->totals[TOTAL_WALL + WALL_SPIN]));
    cite_threads(subject, REASON_RUNQUEUE, out);
    SAY(out->advice,
        "Set OMP_NUM_THREADS=%.0f, and keep processes times threads, data loaders included, at or "
        "under %.0f. Size pools by os.sched_getaffinity(), not os.cpu_count().",
        fmax(floor(cores / 2), 1), cores);
}

/* By the call that waited, or else by what the run did with its disks. */
static bool waits_for_writes(const struct subject *subject)
{
    const char *call = subject->chain.key.call;

    if (strstr(call, "read") || strcmp(call, "page fault") == 0)
        return false;
    return strstr(call, "write") || strstr(call, "sync") ||
           subject->totals[TOTAL_BLOCK_WRITE_BYTES] > subject->totals[TOTAL_BLOCK_READ_BYTES];
}

void word_disk(const struct subject *subject, struct finding *out)
{
    const uint64_t *totals = subject->totals;
    const struct row *disk = worst_row(subject, BREAKDOWN_DISKS);
    uint64_t requests =
        totals[TOTAL_BLOCK_READS] + totals[TOTAL_BLOCK_WRITES] + totals[TOTAL_BLOCK_FLUSHES];
    bool writing = waits_for_writes(subject);
    bool is_held = requests && totals[TOTAL_BLOCK_TIME] < totals[TOTAL_OFFCPU + REASON_DISK] / 4;

    SAY(out->summary, "%s waited for %s%s.", actor_of(subject),
        writing ? "writes to a disk" : "reads from a disk", actor_place(subject).text);
    cite_threads(subject, REASON_DISK, out);
    if (disk && requests)
        add_line(out->evidence,
                 "It read %s and wrote %s, mostly on %s; a request took %s on average.",
                 format_bytes(totals[TOTAL_BLOCK_READ_BYTES]).text,
                 format_bytes(totals[TOTAL_BLOCK_WRITE_BYTES]).text, disk->name,
                 DURATION(totals[TOTAL_BLOCK_TIME] / requests));
    if (is_held)
        add_line(out->evidence, "The disk itself was quick, so the requests were held before it.");
    if (writing)
        SAY(out->advice, "%s in the background or less often, or %s.",
            subject->chain.key.phase == PHASE_CHECKPOINT || !subject->chain.key.stack[0]
                ? "Save checkpoints"
                : "Write and sync",
            is_held ? "raise the I/O limit (io.max)" : "to a faster volume");
    else if (is_held)
        SAY(out->advice,
            "Raise the I/O limit (io.max), or read less. More readers would share the same limit.");
    else
        SAY(out->advice, "Move the data to a faster disk, or %s.", overlap_advice(subject).text);
}

void word_remote_fs(const struct subject *subject, struct finding *out)
{
    const struct row *type = worst_row(subject, BREAKDOWN_FILESYSTEMS);

    SAY(out->summary, "%s waited%s for a %s mount, which no local disk serves.", actor_of(subject),
        actor_place(subject).text, type ? type->name : "network or FUSE");
    cite_threads(subject, REASON_REMOTE_FS, out);
    SAY(out->advice, "Copy the data to a local disk before training, or %s.",
        overlap_advice(subject).text);
}

void cite_memory_limit(const struct replica *replica, struct finding *out)
{
    double max = attrs_number(&replica->sum.facts, "runprobe.limit.memory_bytes", 0);
    double high = attrs_number(&replica->sum.facts, "runprobe.limit.memory_high_bytes", 0);
    double limit = high > 0 && (max <= 0 || high < max) ? high : max;

    if (limit <= 0 || limit > 1e18) {
        SAY(out->advice, "The run has no memory limit, so the node itself ran short. Request more "
                         "memory, or use less: a smaller batch, or fewer workers.");
        return;
    }
    add_line(out->evidence, "The memory limit is %s.", format_bytes((uint64_t)limit).text);
    SAY(out->advice,
        "Raise the memory limit, to %s for a start, or use less: a smaller batch, or fewer "
        "workers.",
        format_bytes((uint64_t)(1.5 * limit)).text);
}

void word_memory(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "The run waited while the kernel reclaimed memory, or read back pages that "
                      "it had dropped.");
    cite_threads(subject, REASON_MEMORY, out);
    cite_memory_limit(subject->replica, out);
}

void word_blocked(const struct subject *subject, struct finding *out)
{
    const char *stack = event_text(subject, "runprobe.offcpu.blocked", "runprobe.stack.kernel");

    SAY(out->summary, "%s waited inside the kernel%s, for a lock or a driver.", actor_of(subject),
        actor_place(subject).text);
    cite_threads(subject, REASON_BLOCKED, out);
    if (stack[0])
        add_line(out->evidence, "The longest wait's stack: %s", stack);
    SAY(out->advice, "Give the stack to the node's owner, and rerun on another node.");
}
