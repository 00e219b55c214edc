/* The findings that are a cause's cost: for each, when it holds, the evidence, and one fix. */
#include <inttypes.h>
#include <math.h>

#include "exporter/rules/finding.h"

struct subject {
    const struct summary *summary;
    const struct replica *replica;
    const uint64_t *totals;
    double observed_s;
};

#define limit_of(subject, name)                                                                    \
    attrs_number(&(subject)->replica->sum.facts, "runprobe.limit." name, 0)

static const struct row *worst_row(const struct subject *subject, enum breakdown_kind kind)
{
    const struct breakdown *table = &subject->replica->sum.breakdowns[kind];

    return table->count ? &table->rows[0] : NULL;
}

static const char *event_text(const struct subject *subject, const char *name, const char *key)
{
    const struct worst_event *worst = summary_event(subject->summary, name);

    return worst ? attrs_string(&worst->event.attrs, key) : "";
}

static void cite_threads(const struct subject *subject, enum reason reason, struct finding *out)
{
    const struct breakdown *threads = &subject->replica->sum.breakdowns[BREAKDOWN_THREADS];
    const struct row *worst = NULL;

    for (size_t i = 0; i < threads->count; i++)
        if (!worst || threads->rows[i].values[1 + reason] > worst->values[1 + reason])
            worst = &threads->rows[i];
    if (worst && worst->values[1 + reason] >= subject->totals[TOTAL_OFFCPU + reason] / 20 * 19)
        add_line(out->evidence, "Threads named %s waited %s.", worst->name,
                 DURATION(worst->values[1 + reason]));
    else if (worst)
        add_line(out->evidence, "Threads waited %s in all, %s of it in threads named %s.",
                 DURATION(subject->totals[TOTAL_OFFCPU + reason]),
                 DURATION(worst->values[1 + reason]), worst->name);
}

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

static double cores_usable(const struct subject *subject)
{
    double cpus = limit_of(subject, "cpus")
                      ?: attrs_number(&subject->replica->sum.resource, "runprobe.host.cpus", 1);

    return fmax(fmin(floor(limit_of(subject, "cpu_cores") ?: cpus), cpus), 1);
}

static void word_throttled(const struct subject *subject, struct finding *out)
{
    double limit = limit_of(subject, "cpu_cores");
    double wanted = fmax(cores_wanted(subject, CAUSE_THROTTLED), floor(limit) + 1);

    SAY(out->summary, "The run used up its CPU quota and was stopped until the next period.");
    if (limit > 0)
        add_line(out->evidence, "The limit is %.3g cores.", limit);
    cite_threads(subject, REASON_THROTTLED, out);
    if (limit >= 2)
        SAY(out->advice,
            "Raise the CPU limit to %.0f cores, or set OMP_NUM_THREADS=%.0f so that the threads "
            "fit in the limit.",
            wanted, cores_usable(subject));
    else
        SAY(out->advice, "Raise the CPU limit to %.0f %s.", wanted, wanted > 1 ? "cores" : "core");
}

static void word_neighbor(const struct subject *subject, struct finding *out)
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

static void word_yielded(const struct subject *subject, struct finding *out)
{
    const struct yield *yielded = &subject->replica->yielded;

    SAY(out->summary, "The node's policy held the run back, so that a protected service would not "
                      "wait for a CPU.");
    add_line(out->evidence, "runprobe balance restrained it for %s, with a floor of %.3g cores.",
             DURATION(yielded->restrained_ns), yielded->floor_cores);
    if (yielded->quota_ns)
        add_line(out->evidence, "For %s of that, the throttling was by balance's own quota.",
                 DURATION(yielded->quota_ns));
    if (yielded->protected_class && yielded->protected_class[0])
        add_line(out->evidence, "It yielded to the class %s.", yielded->protected_class);
    SAY(out->advice, "Run it on a node with no protected service, or ask the node's owner for a "
                     "higher floor or another class.");
}

/* Half a thread queued, on average. Less is a pool that fits, and now and then collides. */
static bool is_queue_sustained(const struct subject *subject)
{
    return seconds_of(subject->totals[TOTAL_RUNQUEUE_OWN]) >= 0.5 * subject->observed_s;
}

static void word_oversubscribed(const struct subject *subject, struct finding *out)
{
    double cores = cores_usable(subject);

    SAY(out->summary, "The run has more busy threads than CPUs, so they queued behind each other.");
    add_line(out->evidence,
             "On average %.1f of its threads were queued behind its own, with %.0f CPUs to use.",
             seconds_of(subject->totals[TOTAL_RUNQUEUE_OWN]) / subject->observed_s, cores);
    cite_threads(subject, REASON_RUNQUEUE, out);
    SAY(out->advice,
        "Set OMP_NUM_THREADS=%.0f, and keep processes times threads, data loaders included, at or "
        "under %.0f.",
        fmax(floor(cores / 2), 1), cores);
}

static void word_disk(const struct subject *subject, struct finding *out)
{
    const uint64_t *totals = subject->totals;
    const struct row *disk = worst_row(subject, BREAKDOWN_DISKS);
    uint64_t requests =
        totals[TOTAL_BLOCK_READS] + totals[TOTAL_BLOCK_WRITES] + totals[TOTAL_BLOCK_FLUSHES];
    const char *stack = event_text(subject, "runprobe.offcpu.disk", "runprobe.stack.kernel");
    bool writing =
        stack[0] ? strstr(stack, "sync") || strstr(stack, "write") || strstr(stack, "balance_dirty")
                 : totals[TOTAL_BLOCK_WRITE_BYTES] > totals[TOTAL_BLOCK_READ_BYTES];

    SAY(out->summary, "The run waited for %s.",
        writing ? "writes to a disk, such as a checkpoint" : "reads from a disk");
    cite_threads(subject, REASON_DISK, out);
    if (disk && requests)
        add_line(out->evidence,
                 "It read %s and wrote %s, mostly on %s; a request took %s on average.",
                 format_bytes(totals[TOTAL_BLOCK_READ_BYTES]).text,
                 format_bytes(totals[TOTAL_BLOCK_WRITE_BYTES]).text, disk->name,
                 DURATION(totals[TOTAL_BLOCK_TIME] / requests));
    if (requests && totals[TOTAL_BLOCK_TIME] < totals[TOTAL_OFFCPU + REASON_DISK] / 4)
        add_line(out->evidence,
                 "The disk itself was quick, so look for an I/O limit (io.max) or other writers.");
    SAY(out->advice, "%s",
        writing ? "Save checkpoints in the background or less often, or to a faster volume."
                : "Raise the DataLoader's num_workers so that reads overlap, or move the data to a "
                  "faster disk.");
}

static void word_remote_fs(const struct subject *subject, struct finding *out)
{
    const struct row *type = worst_row(subject, BREAKDOWN_FILESYSTEMS);

    SAY(out->summary, "The run waited for a %s mount, which no local disk serves.",
        type ? type->name : "network or FUSE");
    cite_threads(subject, REASON_REMOTE_FS, out);
    SAY(out->advice, "Copy the data to a local disk before training, or raise the DataLoader's "
                     "num_workers so that reads overlap.");
}

void cite_memory_limit(const struct replica *replica, struct finding *out)
{
    double max = attrs_number(&replica->sum.facts, "runprobe.limit.memory_bytes", 0);
    double high = attrs_number(&replica->sum.facts, "runprobe.limit.memory_high_bytes", 0);
    double limit = high > 0 && (max <= 0 || high < max) ? high : max;

    if (limit <= 0 || limit > 1e18) {
        SAY(out->advice,
            "Request more memory, or lower the batch size and the DataLoader's num_workers.");
        return;
    }
    add_line(out->evidence, "The memory limit is %s.", format_bytes((uint64_t)limit).text);
    SAY(out->advice,
        "Raise the memory limit, to %s for a start, or lower the batch size and the DataLoader's "
        "num_workers.",
        format_bytes((uint64_t)(1.5 * limit)).text);
}

static void word_memory(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "The run waited while the kernel reclaimed memory, or read back pages that "
                      "it had dropped.");
    cite_threads(subject, REASON_MEMORY, out);
    cite_memory_limit(subject->replica, out);
}

/* A driver's wait is often the work itself, so it is told of only for a straggler or a hang. */
static bool never(const struct subject *subject)
{
    (void)subject;
    return false;
}

static void word_blocked(const struct subject *subject, struct finding *out)
{
    const char *stack = event_text(subject, "runprobe.offcpu.blocked", "runprobe.stack.kernel");

    SAY(out->summary, "The run waited inside the kernel, for a lock or a driver.");
    cite_threads(subject, REASON_BLOCKED, out);
    if (stack[0])
        add_line(out->evidence, "The longest wait's stack: %s", stack);
    SAY(out->advice, "Give the stack to the node's owner, and rerun on another node.");
}

static void cite_lookup(const struct subject *subject, const char *event, struct finding *out)
{
    const char *name = event_text(subject, event, "dns.question.name");
    const char *server = event_text(subject, event, "network.peer.address");

    if (name[0] && server[0])
        add_line(out->evidence, "One was for %s, sent to %s.", name, server);
    else if (name[0] || server[0])
        add_line(out->evidence, "One was %s %s.", name[0] ? "for" : "sent to",
                 name[0] ? name : server);
}

static void word_dns_timeouts(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "DNS queries went unanswered, and the resolver waited each one out.");
    add_line(out->evidence, "%" PRIu64 " of %" PRIu64 " queries timed out.",
             subject->totals[TOTAL_DNS_TIMEOUTS], subject->totals[TOTAL_DNS_QUERIES]);
    cite_lookup(subject, "runprobe.dns.timeout", out);
    SAY(out->advice, "Reuse connections so that fewer lookups are made, and set the resolver "
                     "options timeout:1 and single-request-reopen (the pod's dnsConfig).");
}

static void word_dns_slow(const struct subject *subject, struct finding *out)
{
    uint64_t queries = subject->totals[TOTAL_DNS_QUERIES];

    SAY(out->summary, "The run spent its time looking up names.");
    add_line(out->evidence, "%" PRIu64 " queries took %s on average.", queries,
             DURATION(subject->totals[TOTAL_DNS_TIME] / (queries ?: 1)));
    cite_lookup(subject, "runprobe.dns.slow", out);
    SAY(out->advice, "Reuse connections (one session or client a worker), so that a name is looked "
                     "up once; or ask for a DNS cache on the node.");
}

static void word_dns_search(const struct subject *subject, struct finding *out)
{
    SAY(out->summary, "Each name was first tried with every suffix of the DNS search path.");
    add_line(out->evidence, "%.1f queries were wasted for each of %" PRIu64 " answers.",
             (double)subject->totals[TOTAL_DNS_SEARCH_MISSES] /
                 (double)(subject->totals[TOTAL_DNS_SEARCHES] ?: 1),
             subject->totals[TOTAL_DNS_SEARCHES]);
    cite_lookup(subject, "runprobe.dns.nxdomain", out);
    SAY(out->advice,
        "Set the resolver option ndots:1 (the pod's dnsConfig), or end the host name with a dot.");
}

static void word_tcp(const struct subject *subject, struct finding *out)
{
    const uint64_t *totals = subject->totals;
    const struct row *peer = worst_row(subject, BREAKDOWN_PEERS);
    const struct replica *replica = peer ? summary_replica_at(subject->summary, peer->name) : NULL;
    char label[128];
    const char *name = replica ? replica_label(replica, label) : peer ? peer->name : "its peers";

    SAY(out->summary,
        "Packets to %s were lost, and connections stood still until they were sent again.", name);
    add_line(out->evidence,
             "%" PRIu64 " segments were retransmitted, %.1f%% of those connections', with %" PRIu64
             " timeouts.",
             totals[TOTAL_TCP_RETRANSMITTED],
             100.0 * (double)totals[TOTAL_TCP_RETRANSMITTED] /
                 (double)(totals[TOTAL_TCP_AFFECTED] ?: 1),
             totals[TOTAL_TCP_TIMEOUTS]);
    SAY(out->advice,
        "Have the path from this node to %s checked for drops (ethtool -S, MTU), and rerun on "
        "another node meanwhile.",
        name);
}

static const struct {
    const char *title;
    void (*word)(const struct subject *subject, struct finding *out);
    bool (*holds)(const struct subject *subject); /* optional: a test beyond its cost */
} causes[CAUSE_COUNT] = {
    [CAUSE_THROTTLED] = {"its CPU limit", .word = word_throttled},
    [CAUSE_NEIGHBOR] = {"a busy neighbour", .word = word_neighbor},
    [CAUSE_OVERSUBSCRIBED] = {"too many threads", word_oversubscribed, is_queue_sustained},
    [CAUSE_DISK] = {"a slow disk", .word = word_disk},
    [CAUSE_REMOTE_FS] = {"a slow mount", .word = word_remote_fs},
    [CAUSE_MEMORY] = {"too little memory", .word = word_memory},
    [CAUSE_BLOCKED] = {"kernel locks or a driver", word_blocked, never},
    [CAUSE_DNS_TIMEOUTS] = {"DNS timeouts", .word = word_dns_timeouts},
    [CAUSE_DNS_SLOW] = {"slow DNS", .word = word_dns_slow},
    [CAUSE_DNS_SEARCH] = {"the DNS search path", .word = word_dns_search},
    [CAUSE_TCP] = {"packet loss", .word = word_tcp},
    [CAUSE_YIELDED] = {"yielding to a service", .word = word_yielded},
};

const char *cause_title(enum cause cause)
{
    return causes[cause].title;
}

static struct subject subject_of(const struct summary *summary, const struct replica *replica)
{
    return (struct subject){summary, replica, replica->sum.totals,
                            fmax(seconds_of(replica->sum.observed_ns), 1e-6)};
}

/* The range is as wide, in proportion, as that of the replica where the cause cost most. */
void describe_cause(struct finding *finding, const struct diagnosis *diagnosis, enum cause cause,
                    const struct loss *loss, double seconds)
{
    const uint64_t *ns = sum_cost(&finding->replica->sum, cause);
    const struct subject subject = subject_of(diagnosis->summary, finding->replica);
    double before = 0;
    int first = 0, last = 0;

    for (int i = 0; i < ESTIMATES; i++)
        finding->seconds[i] = fmin(seconds * (double)ns[i] / (double)(ns[ESTIMATE_LIKELY] ?: 1),
                                   diagnosis->observed_s);
    /* When: the time that holds all but the first and last hundredth of it. */
    for (int slot = 0; slot < TIMELINE_SLOTS; before += loss->by_slot[slot++]) {
        first = before <= 0.01 * loss->seconds ? slot : first;
        last = before < 0.99 * loss->seconds ? slot : last;
    }
    finding->start_ns = timeline_time_ns(&diagnosis->timeline, first);
    finding->end_ns = timeline_time_ns(&diagnosis->timeline, last + 1);
    SAY(finding->title, "Slowed by %s", causes[cause].title);
    causes[cause].word(&subject, finding);
}

static void find_cause(struct findings *findings, enum cause cause)
{
    const struct diagnosis *diagnosis = findings->diagnosis;
    const struct summary *summary = diagnosis->summary;
    const struct blame *blames = diagnosis->blames;
    double seconds = diagnosis->causes[cause].seconds - findings->hung_s[cause];
    size_t worst = 0, affected = 0;

    for (size_t i = 0; i < summary->replica_count; i++) {
        if (blames[i].all_s[cause] - blames[i].alone_s[cause] >
            blames[worst].all_s[cause] - blames[worst].alone_s[cause])
            worst = i;
        affected +=
            seconds_of(sum_cost(&summary->replicas[i].sum, cause)[ESTIMATE_LIKELY]) >= seconds / 2;
    }
    const struct subject subject = subject_of(summary, &summary->replicas[worst]);
    if (!diagnosis_matters(diagnosis, seconds) ||
        (causes[cause].holds && !causes[cause].holds(&subject)))
        return;
    struct finding *finding =
        add_finding(findings, cause_names[cause], causes[cause].title, subject.replica);
    describe_cause(finding, diagnosis, cause, &diagnosis->causes[cause], seconds);
    if (affected > 1)
        add_line(finding->evidence, "%zu of the %zu replicas had the same.", affected,
                 summary->replica_count);
}

void find_causes(struct findings *findings)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        find_cause(findings, cause);
}
