/* Findings that rest on one event. */
#include <inttypes.h>
#include <math.h>

#include "exporter/rules/subject.h"

static void word_hang(const struct span_event *event, double seconds, struct finding *finding)
{
    const char *reason = attrs_string(&event->attrs, "runprobe.offcpu.reason");
    const char *type = attrs_string(&event->attrs, "system.filesystem.type");
    const char *stack = attrs_string(&event->attrs, "runprobe.stack.kernel");

    SAY(finding->title, "A thread hung");
    SAY(finding->summary, "Thread %s was stuck for %s in one wait that it did not choose (%s%s%s).",
        attrs_string(&event->attrs, "thread.name"), DURATION(ns_of(seconds)), reason,
        type[0] ? ", " : "", type);
    if (stack[0])
        add_line(finding->evidence, "Its kernel stack: %s", stack);
    if (type[0])
        SAY(finding->advice,
            "Check the server or daemon behind the %s mount, and copy the data to a local disk.",
            type);
    else
        SAY(finding->advice, "Give the stack and the node's kernel log (dmesg) to the node's "
                             "owner, and rerun on another node.");
}

void find_hang(struct findings *findings)
{
    static const enum cause causes[STALL_COUNT] = {CAUSE_NEIGHBOR,  CAUSE_THROTTLED, CAUSE_DISK,
                                                   CAUSE_REMOTE_FS, CAUSE_MEMORY,    CAUSE_BLOCKED};
    const struct summary *summary = findings->diagnosis->summary;
    const struct worst_event *hang = summary_event(summary, "runprobe.offcpu.stuck");

    if (!hang)
        return;
    struct finding *finding =
        add_finding(findings, "hung", "a hung thread", summary_replica_of(summary, hang));
    double stuck_s = event_seconds(&hang->event),
           seconds = fmin(stuck_s, findings->diagnosis->observed_s);
    finding->seconds[ESTIMATE_LIKELY] = finding->seconds[ESTIMATE_MOST] = seconds;
    finding->end_ns = hang->event.time_ns;
    finding->start_ns = finding->end_ns - ns_of(stuck_s);
    word_hang(&hang->event, stuck_s, finding);
    for (int reason = 0; reason < STALL_COUNT; reason++) {
        if (strcmp(attrs_string(&hang->event.attrs, "runprobe.offcpu.reason"),
                   reason_names[reason]) != 0)
            continue;
        /* A thread that nothing waited for costs the run nothing, however long it hangs. */
        const uint64_t *ns = sum_cost(&finding->replica->sum, causes[reason]);
        for (int i = 0; i < ESTIMATES; i++)
            finding->seconds[i] = fmin(seconds, seconds_of(ns[i]));
        finding->chain = subject_of(summary, finding->replica, causes[reason]).chain;
        findings->hung_s[causes[reason]] = finding->seconds[ESTIMATE_LIKELY];
    }
}

void find_oom_kill(struct findings *findings)
{
    const struct summary *summary = findings->diagnosis->summary;

    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct replica *replica = &summary->replicas[i];
        bool ended_it =
            strcmp(attrs_string(&replica->sum.facts, "runprobe.pod.end_reason"), "OOMKilled") == 0;
        uint64_t kills = replica->sum.totals[TOTAL_PROCESS_OOM_KILLS];
        if (!ended_it && !kills)
            continue;
        const struct worst_event *kill = summary_event(summary, "runprobe.process.oom_kill");
        struct finding *finding = add_finding(findings, "oom_killed", "a lack of memory", replica);
        finding->fatal = true;
        /* What is lost is the work since a checkpoint, and the kernel does not know of those. */
        finding->seconds[ESTIMATE_MOST] = seconds_of(replica->sum.observed_ns);
        finding->start_ns = finding->end_ns = summary_replica_of(summary, kill) == replica
                                                  ? kill->event.time_ns
                                                  : replica->sum.end_ns;
        const char *program =
            kill ? attrs_string(&kill->event.attrs, "process.executable.name") : "";
        SAY(finding->title, "Killed for lack of memory");
        SAY(finding->summary, "The kernel killed %s, as memory had run out.",
            program[0] ? program : "a process");
        if (kills)
            add_line(finding->evidence, "Processes killed: %" PRIu64 ".", kills);
        cite_memory_limit(replica, finding);
        return;
    }
}
