#include "exporter/report/wording.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/report/format.h"
#include "exporter/report/json_text.h"

#define SAY(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)
#define DURATION(ns) (format_duration(ns).text)

struct subject {
    const struct summary *summary;
    const struct replica *replica;
    const uint64_t *totals;
    double observed_s;
};

static double limit_of(const struct subject *subject, const char *name)
{
    char key[ATTR_KEY_SIZE];

    SAY(key, "runprobe.limit.%s", name);
    return attrs_number(&subject->replica->facts, key, 0);
}

static const struct row *worst_row(const struct subject *subject, enum breakdown_kind kind)
{
    const struct breakdown *table = &subject->replica->sums.breakdowns[kind];

    return table->count ? &table->rows[0] : NULL;
}

static const char *event_text(const struct subject *subject, const char *name, const char *key)
{
    const struct worst_event *worst = summary_event(subject->summary, name);

    return worst ? attrs_string(&worst->event.attrs, key) : "";
}

static void cite_threads(const struct subject *subject, enum reason reason, struct wording *out)
{
    const struct breakdown *threads = &subject->replica->sums.breakdowns[BREAKDOWN_THREADS];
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
        subject->observed_s - seconds_of(subject->replica->costs.ns[cause][ESTIMATE_LIKELY]);

    return fmax(ceil(seconds_of(subject->totals[TOTAL_CPU_TIME]) /
                         fmax(free_s, 0.02 * subject->observed_s) -
                     0.1),
                1);
}

static double cores_usable(const struct subject *subject)
{
    double cpus = limit_of(subject, "cpus")
                      ?: attrs_number(&subject->replica->resource, "runprobe.host.cpus", 1);

    return fmax(fmin(floor(limit_of(subject, "cpu_cores") ?: cpus), cpus), 1);
}

static void word_throttled(const struct subject *subject, struct wording *out)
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

static void word_neighbor(const struct subject *subject, struct wording *out)
{
    const struct row *neighbor = worst_row(subject, BREAKDOWN_NEIGHBORS);

    SAY(out->summary, "The run was ready to work, but tasks outside it had the CPUs.");
    add_line(out->evidence, "Threads queued %s behind other workloads and %s behind the system.",
             DURATION(subject->totals[TOTAL_RUNQUEUE_WORKLOADS]),
             DURATION(subject->totals[TOTAL_RUNQUEUE_SYSTEM]));
    if (neighbor)
        add_line(out->evidence, "The worst neighbour was %s (%s).", neighbor->name,
                 DURATION(neighbor->values[0]));
    if (attrs_find(&subject->replica->resource, "k8s.pod.uid"))
        SAY(out->advice,
            "Set the CPU request to %.0f, so that the scheduler keeps that much for this pod.",
            cores_wanted(subject, CAUSE_NEIGHBOR));
    else
        SAY(out->advice, "Move the other work off these CPUs (taskset), or lower its priority "
                         "(nice, chrt --idle).");
}

static void word_yielded(const struct subject *subject, struct wording *out)
{
    const struct yield_totals *yielded = &subject->replica->yielded;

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

static void word_oversubscribed(const struct subject *subject, struct wording *out)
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

static void word_disk(const struct subject *subject, struct wording *out)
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

static void word_remote_fs(const struct subject *subject, struct wording *out)
{
    const struct row *type = worst_row(subject, BREAKDOWN_FILESYSTEMS);

    SAY(out->summary, "The run waited for a %s mount, which no local disk serves.",
        type ? type->name : "network or FUSE");
    cite_threads(subject, REASON_REMOTE_FS, out);
    SAY(out->advice, "Copy the data to a local disk before training, or raise the DataLoader's "
                     "num_workers so that reads overlap.");
}

static void cite_memory_limit(const struct subject *subject, struct wording *out)
{
    double max = limit_of(subject, "memory_bytes"), high = limit_of(subject, "memory_high_bytes");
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

static void word_memory(const struct subject *subject, struct wording *out)
{
    SAY(out->summary, "The run waited while the kernel reclaimed memory, or read back pages that "
                      "it had dropped.");
    cite_threads(subject, REASON_MEMORY, out);
    cite_memory_limit(subject, out);
}

static void word_blocked(const struct subject *subject, struct wording *out)
{
    const char *stack = event_text(subject, "runprobe.offcpu.blocked", "runprobe.stack.kernel");

    SAY(out->summary, "The run waited inside the kernel, for a lock or a driver.");
    cite_threads(subject, REASON_BLOCKED, out);
    if (stack[0])
        add_line(out->evidence, "The longest wait's stack: %s", stack);
    SAY(out->advice, "Give the stack to the node's owner, and rerun on another node.");
}

static void cite_lookup(const struct subject *subject, const char *event, struct wording *out)
{
    const char *name = event_text(subject, event, "dns.question.name");
    const char *server = event_text(subject, event, "network.peer.address");

    if (name[0] && server[0])
        add_line(out->evidence, "One was for %s, sent to %s.", name, server);
    else if (name[0] || server[0])
        add_line(out->evidence, "One was %s %s.", name[0] ? "for" : "sent to",
                 name[0] ? name : server);
}

static void word_dns_timeouts(const struct subject *subject, struct wording *out)
{
    SAY(out->summary, "DNS queries went unanswered, and the resolver waited each one out.");
    add_line(out->evidence, "%" PRIu64 " of %" PRIu64 " queries timed out.",
             subject->totals[TOTAL_DNS_TIMEOUTS], subject->totals[TOTAL_DNS_QUERIES]);
    cite_lookup(subject, "runprobe.dns.timeout", out);
    SAY(out->advice, "Reuse connections so that fewer lookups are made, and set the resolver "
                     "options timeout:1 and single-request-reopen (the pod's dnsConfig).");
}

static void word_dns_slow(const struct subject *subject, struct wording *out)
{
    uint64_t queries = subject->totals[TOTAL_DNS_QUERIES];

    SAY(out->summary, "The run spent its time looking up names.");
    add_line(out->evidence, "%" PRIu64 " queries took %s on average.", queries,
             DURATION(subject->totals[TOTAL_DNS_TIME] / (queries ?: 1)));
    cite_lookup(subject, "runprobe.dns.slow", out);
    SAY(out->advice, "Reuse connections (one session or client a worker), so that a name is looked "
                     "up once; or ask for a DNS cache on the node.");
}

static void word_dns_search(const struct subject *subject, struct wording *out)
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

static void word_tcp(const struct subject *subject, struct wording *out)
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
    void (*word)(const struct subject *subject, struct wording *out);
} causes[REPORT_CAUSES] = {
    [CAUSE_THROTTLED] = {"its CPU limit", word_throttled},
    [CAUSE_NEIGHBOR] = {"a busy neighbour", word_neighbor},
    [CAUSE_OVERSUBSCRIBED] = {"too many threads", word_oversubscribed},
    [CAUSE_DISK] = {"a slow disk", word_disk},
    [CAUSE_REMOTE_FS] = {"a slow mount", word_remote_fs},
    [CAUSE_MEMORY] = {"too little memory", word_memory},
    [CAUSE_BLOCKED] = {"kernel locks or a driver", word_blocked},
    [CAUSE_DNS_TIMEOUTS] = {"DNS timeouts", word_dns_timeouts},
    [CAUSE_DNS_SLOW] = {"slow DNS", word_dns_slow},
    [CAUSE_DNS_SEARCH] = {"the DNS search path", word_dns_search},
    [CAUSE_TCP] = {"packet loss", word_tcp},
    [CAUSE_YIELDED] = {"yielding to a service", word_yielded},
};

const char *cause_title(enum cause cause)
{
    return causes[cause].title;
}

static struct subject subject_of(const struct summary *summary, const struct replica *replica)
{
    return (struct subject){summary, replica, replica->sums.totals,
                            fmax(seconds_of(replica->observed_ns), 1e-6)};
}

void word_cause(enum cause cause, const struct summary *summary, const struct replica *replica,
                struct wording *wording)
{
    struct subject subject = subject_of(summary, replica);

    SAY(wording->title, "Slowed by %s", causes[cause].title);
    causes[cause].word(&subject, wording);
}

void word_hang(const struct span_event *event, double seconds, struct wording *wording)
{
    const char *reason = attrs_string(&event->attrs, "runprobe.offcpu.reason");
    const char *type = attrs_string(&event->attrs, "system.filesystem.type");
    const char *stack = attrs_string(&event->attrs, "runprobe.stack.kernel");

    SAY(wording->title, "A thread hung");
    SAY(wording->summary, "Thread %s was stuck for %s in one wait that it did not choose (%s%s%s).",
        attrs_string(&event->attrs, "thread.name"), DURATION(ns_of(seconds)), reason,
        type[0] ? ", " : "", type);
    if (stack[0])
        add_line(wording->evidence, "Its kernel stack: %s", stack);
    if (type[0])
        SAY(wording->advice,
            "Check the server or daemon behind the %s mount, and copy the data to a local disk.",
            type);
    else
        SAY(wording->advice, "Give the stack and the node's kernel log (dmesg) to the node's "
                             "owner, and rerun on another node.");
}

void word_oom_kill(const struct summary *summary, const struct replica *replica,
                   struct wording *wording)
{
    struct subject subject = subject_of(summary, replica);
    const char *program =
        event_text(&subject, "runprobe.process.oom_kill", "process.executable.name");

    SAY(wording->title, "Killed for lack of memory");
    SAY(wording->summary, "The kernel killed %s, as memory had run out.",
        program[0] ? program : "a process");
    if (subject.totals[TOTAL_PROCESS_OOM_KILLS])
        add_line(wording->evidence, "Processes killed: %" PRIu64 ".",
                 subject.totals[TOTAL_PROCESS_OOM_KILLS]);
    cite_memory_limit(&subject, wording);
}
