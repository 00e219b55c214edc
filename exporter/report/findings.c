#include "exporter/report/findings.h"

#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/report/format.h"
#include "exporter/report/json_text.h"
#include "exporter/report/wording.h"

/* Own threads queued, on average, from which the queueing counts as sustained. */
#define SUSTAINED_QUEUE 0.5

enum { MAX_FINDINGS = 3 };

struct finding {
    const char *kind, *cause;
    bool fatal;
    double seconds[ESTIMATES];
    uint64_t start_ns, end_ns;
    const struct replica *replica;
    struct wording wording;
};

struct findings {
    const struct diagnosis *diagnosis;
    struct finding items[REPORT_CAUSES + 3];
    size_t count;
    double hung_s[REPORT_CAUSES]; /* already told of as a hang */
};

static struct finding *add_finding(struct findings *findings, const char *kind,
                                   const struct replica *replica)
{
    struct finding *finding = &findings->items[findings->count++];

    *finding = (struct finding){kind, .replica = replica, .wording.evidence = json_array()};
    return finding;
}

/* The range is as wide, in proportion, as that of the replica where the cause cost most. */
static void set_loss(struct finding *finding, const struct diagnosis *diagnosis,
                     const struct loss *loss, double seconds, enum cause cause)
{
    const uint64_t *ns = finding->replica->costs.ns[cause];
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
            seconds_of(summary->replicas[i].costs.ns[cause][ESTIMATE_LIKELY]) >= seconds / 2;
    }
    const struct replica *replica = &summary->replicas[worst];
    if (cause == CAUSE_BLOCKED || !diagnosis_matters(diagnosis, seconds) ||
        (cause == CAUSE_OVERSUBSCRIBED && (double)replica->sums.totals[TOTAL_RUNQUEUE_OWN] <
                                              SUSTAINED_QUEUE * (double)replica->observed_ns))
        return;
    struct finding *finding = add_finding(findings, cause_name(cause), replica);
    set_loss(finding, diagnosis, &diagnosis->causes[cause], seconds, cause);
    word_cause(cause, summary, replica, &finding->wording);
    if (affected > 1)
        add_line(finding->wording.evidence, "%zu of the %zu replicas had the same.", affected,
                 summary->replica_count);
}

static enum cause own_cause(const struct blame *blame)
{
    enum cause worst = 0;

    for (int cause = 0; cause < REPORT_CAUSES; cause++)
        worst = blame->alone_s[cause] > blame->alone_s[worst] ? (enum cause)cause : worst;
    return worst;
}

static void find_straggler(struct findings *findings)
{
    const struct diagnosis *diagnosis = findings->diagnosis;
    const struct summary *summary = diagnosis->summary;
    size_t worst = 0;
    char label[128];

    for (size_t i = 0; i < summary->replica_count; i++)
        worst = diagnosis_straggler_s(diagnosis, i) > diagnosis_straggler_s(diagnosis, worst)
                    ? i
                    : worst;
    enum cause cause = own_cause(&diagnosis->blames[worst]);
    double seconds = diagnosis->straggler.seconds -
                     fmin(findings->hung_s[cause], diagnosis->blames[worst].alone_s[cause]);
    if (!diagnosis_matters(diagnosis, seconds))
        return;

    struct finding *finding = add_finding(findings, "straggler", &summary->replicas[worst]);
    struct wording *wording = &finding->wording;
    double share = diagnosis_straggler_s(diagnosis, worst) / diagnosis->straggler.seconds;
    finding->cause = cause_name(cause);
    set_loss(finding, diagnosis, &diagnosis->straggler, seconds, cause);
    word_cause(cause, summary, finding->replica, wording);
    replica_label(finding->replica, label);
    snprintf(wording->title, sizeof(wording->title), "One replica held up the rest");
    snprintf(wording->summary, sizeof(wording->summary),
             "%s was slowed by %s, and the others had to wait for it.%s", label, cause_title(cause),
             share < 1 - STRAGGLER_LARGE_PART ? " At other times the slowest replica was another."
                                              : "");
    for (size_t i = 0; i < summary->replica_count; i++)
        if (i != worst && diagnosis_straggler_s(diagnosis, i) >=
                              STRAGGLER_LARGE_PART * diagnosis->straggler.seconds)
            add_line(wording->evidence, "%s held up the rest for %s, slowed by %s.",
                     replica_label(&summary->replicas[i], label),
                     format_duration(ns_of(diagnosis_straggler_s(diagnosis, i))).text,
                     cause_title(own_cause(&diagnosis->blames[i])));
}

static void find_hang(struct findings *findings)
{
    static const enum cause causes[STALL_COUNT] = {CAUSE_NEIGHBOR,  CAUSE_THROTTLED, CAUSE_DISK,
                                                   CAUSE_REMOTE_FS, CAUSE_MEMORY,    CAUSE_BLOCKED};
    const struct summary *summary = findings->diagnosis->summary;
    const struct worst_event *hang = summary_event(summary, "runprobe.offcpu.stuck");

    if (!hang)
        return;
    struct finding *finding = add_finding(findings, "hung", summary_replica_of(summary, hang));
    double stuck_s = event_seconds(&hang->event),
           seconds = fmin(stuck_s, findings->diagnosis->observed_s);
    finding->seconds[ESTIMATE_LIKELY] = finding->seconds[ESTIMATE_MOST] = seconds;
    finding->end_ns = hang->event.time_ns;
    finding->start_ns = finding->end_ns - ns_of(stuck_s);
    word_hang(&hang->event, stuck_s, &finding->wording);
    for (int reason = 0; reason < STALL_COUNT; reason++) {
        if (strcmp(attrs_string(&hang->event.attrs, "runprobe.offcpu.reason"),
                   reason_names[reason]) != 0)
            continue;
        /* A thread that nothing waited for costs the run nothing, however long it hangs. */
        const uint64_t *ns = finding->replica->costs.ns[causes[reason]];
        for (int i = 0; i < ESTIMATES; i++)
            finding->seconds[i] = fmin(seconds, seconds_of(ns[i]));
        findings->hung_s[causes[reason]] = finding->seconds[ESTIMATE_LIKELY];
    }
}

static void find_oom_kill(struct findings *findings)
{
    const struct summary *summary = findings->diagnosis->summary;

    for (size_t i = 0; i < summary->replica_count; i++) {
        const struct replica *replica = &summary->replicas[i];
        bool ended_it =
            strcmp(attrs_string(&replica->facts, "runprobe.pod.end_reason"), "OOMKilled") == 0;
        if (!ended_it && !replica->sums.totals[TOTAL_PROCESS_OOM_KILLS])
            continue;
        const struct worst_event *kill = summary_event(summary, "runprobe.process.oom_kill");
        struct finding *finding = add_finding(findings, "oom_killed", replica);
        finding->fatal = true;
        /* What is lost is the work since a checkpoint, and the kernel does not know of those. */
        finding->seconds[ESTIMATE_MOST] = seconds_of(replica->observed_ns);
        finding->start_ns = finding->end_ns =
            summary_replica_of(summary, kill) == replica ? kill->event.time_ns : replica->end_ns;
        word_oom_kill(summary, replica, &finding->wording);
        return;
    }
}

static int worse_first(const void *a, const void *b)
{
    const struct finding *left = a, *right = b;
    double difference = right->seconds[ESTIMATE_LIKELY] - left->seconds[ESTIMATE_LIKELY];

    return right->fatal - left->fatal ?: (difference > 0) - (difference < 0) ?: strcmp(left->kind, right->kind);
}

static double to_the_millisecond(double seconds)
{
    return floor(seconds * 1000) / 1000;
}

static json_t *finding_json(const struct finding *finding)
{
    const struct wording *wording = &finding->wording;
    const char *node = attrs_string(&finding->replica->resource, "host.name");
    char label[128];

    return json_pack(
        "{ss ss sf sf sf so so sO ss ss ss ss? ss?}", "kind", finding->kind, "title",
        wording->title, "seconds", to_the_millisecond(finding->seconds[ESTIMATE_LIKELY]),
        "seconds_min", to_the_millisecond(finding->seconds[ESTIMATE_LEAST]), "seconds_max",
        to_the_millisecond(finding->seconds[ESTIMATE_MOST]), "summary",
        json_text("%s", wording->summary), "advice", json_text("%s", wording->advice), "evidence",
        wording->evidence, "start", format_timestamp(finding->start_ns).text, "end",
        format_timestamp(finding->end_ns).text, "replica", replica_label(finding->replica, label),
        "node", node[0] ? node : NULL, "cause", finding->cause);
}

json_t *findings_json(const struct diagnosis *diagnosis)
{
    struct findings findings = {.diagnosis = diagnosis};
    json_t *list = json_array();

    find_oom_kill(&findings);
    find_hang(&findings);
    find_straggler(&findings);
    for (int cause = 0; cause < REPORT_CAUSES; cause++)
        find_cause(&findings, cause);
    qsort(findings.items, findings.count, sizeof(struct finding), worse_first);
    for (size_t i = 0; i < findings.count; i++) {
        if (i < MAX_FINDINGS)
            json_array_append_new(list, finding_json(&findings.items[i]));
        json_decref(findings.items[i].wording.evidence);
    }
    return list;
}

static const char *kind_title(const char *kind)
{
    for (int cause = 0; cause < REPORT_CAUSES; cause++)
        if (strcmp(kind, cause_name(cause)) == 0)
            return cause_title(cause);
    return strcmp(kind, "hung") == 0 ? "a hung thread" : "a slow replica";
}

static json_t *verdict_text(const struct diagnosis *diagnosis, const json_t *findings,
                            double lost_s)
{
    const json_t *first = json_array_get(findings, 0);
    const char *so_far =
        diagnosis->summary->outline.ended || diagnosis->summary->zoomed ? "" : " so far";

    if (!first && !diagnosis->summary->sums.measured[TOTAL_CPU_TIME])
        return json_text("Nothing found%s, but the threads' waits were not measured.", so_far);
    if (!first)
        return json_text("Nothing found%s: nothing that was watched cost this run much time.",
                         so_far);
    if (json_number_at(first, "seconds") <= 0)
        return json_text("%s.", json_text_at(first, "title"));
    return json_text(
        "About %s of %s (%.0f%%) was lost%s, %sto %s.", format_duration(ns_of(lost_s)).text,
        format_duration(ns_of(diagnosis->observed_s)).text, 100 * lost_s / diagnosis->observed_s,
        so_far, json_array_size(findings) > 1 ? "chiefly " : "",
        kind_title(json_text_at(first, "kind")));
}

json_t *verdict_json(const struct diagnosis *diagnosis, const json_t *findings)
{
    double lost_s = 0;

    for (size_t i = 0; i < json_array_size(findings); i++)
        lost_s += json_number_at(json_array_get(findings, i), "seconds");
    lost_s = to_the_millisecond(fmin(lost_s, diagnosis->observed_s));
    return json_pack("{sb so sf}", "healthy", json_array_size(findings) == 0, "summary",
                     verdict_text(diagnosis, findings, lost_s), "lost_s", lost_s);
}
