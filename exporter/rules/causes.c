/* The findings that are a cause's cost. */
#include <math.h>

#include "exporter/rules/settle.h"
#include "exporter/rules/subject.h"

static const struct {
    const char *title;
    cause_words *word;
} causes[CAUSE_COUNT] = {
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
    [CAUSE_INPUT] = {"its input", word_input},
    [CAUSE_CHURN] = {"workers that restart", word_churn},
    [CAUSE_REMOTE] = {"a network peer", word_remote},
    [CAUSE_SLEEPING] = {"sleeps", word_sleeping},
    [CAUSE_OUTSIDE] = {"a process outside it", word_outside},
    [CAUSE_DEADLOCK] = {"a hang", word_deadlock},
    [CAUSE_KERNEL] = {"work in the kernel", word_kernel},
    [CAUSE_GIL] = {"Python's interpreter lock", word_gil},
    [CAUSE_GC] = {"garbage collection", word_gc},
    [CAUSE_START] = {"its start-up", word_start},
    [CAUSE_RECOMPILING] = {"compiling again and again", word_recompiling},
    [CAUSE_EVAL] = {"evaluation", word_eval},
    [CAUSE_CHECKPOINT] = {"checkpoints", word_checkpoint},
};

const char *cause_title(enum cause cause)
{
    return causes[cause].title;
}

const char *cause_kind(enum cause cause)
{
    return cause == CAUSE_BLOCKED ? "kernel_wait" : cause_names[cause];
}

void date_finding(struct finding *finding, const struct diagnosis *diagnosis,
                  const struct loss *loss)
{
    double before = 0;
    int first = 0, last = 0;

    for (int slot = 0; slot < TIMELINE_SLOTS; before += loss->by_slot[slot++]) {
        first = before <= 0.01 * loss->seconds ? slot : first;
        last = before < 0.99 * loss->seconds ? slot : last;
    }
    finding->start_ns = timeline_time_ns(&diagnosis->timeline, first);
    finding->end_ns = timeline_time_ns(&diagnosis->timeline, last + 1);
}

void word_cause(const struct subject *subject, enum cause cause, struct finding *out)
{
    causes[cause].word(subject, out);
}

void set_seconds_of_cause(struct finding *finding, const struct diagnosis *diagnosis,
                          enum cause cause, double seconds)
{
    const uint64_t *ns = sum_cost(&finding->replica->sum, cause);

    for (int i = 0; i < ESTIMATES; i++)
        finding->seconds[i] = fmin(seconds * (double)ns[i] / (double)(ns[ESTIMATE_LIKELY] ?: 1),
                                   diagnosis->observed_s);
}

/* Most of the loss must have fallen within the steps. */
void tell_part_of_step(struct finding *finding, enum cause cause, double lost_s)
{
    const struct sum *sum = &finding->replica->sum;
    const struct python_loop *steps = python_loops_choose(&sum->loops, sum->observed_ns);

    if (!steps || cause == CAUSE_START || cause == CAUSE_EVAL || cause == CAUSE_CHECKPOINT ||
        cause == CAUSE_DEADLOCK)
        return;
    double mean_s = python_loop_mean_s(steps), count = (double)python_loop_turns(steps);
    double outside_s = seconds_of(sum->observed_ns) - mean_s * count -
                       seconds_of(sum->totals[TOTAL_PHASE + PHASE_IMPORT]);

    if (outside_s < lost_s / 2 && python_loop_quantile_s(steps, 0.25) > mean_s - lost_s / count / 2)
        SAY_MORE(finding->summary, " That is %s of each %s step.",
                 DURATION(ns_of(fmin(lost_s / count, mean_s))), DURATION(ns_of(mean_s)));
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
    if (!diagnosis_matters(diagnosis, seconds) ||
        !cause_holds(summary, &summary->replicas[worst], cause))
        return;
    struct finding *finding =
        add_finding(findings, cause_kind(cause), causes[cause].title, &summary->replicas[worst]);
    const struct subject subject = subject_of(summary, finding->replica, cause);
    set_seconds_of_cause(finding, diagnosis, cause, seconds);
    date_finding(finding, diagnosis, &diagnosis->causes[cause]);
    SAY(finding->title, "Slowed by %s", causes[cause].title);
    word_cause(&subject, cause, finding);
    tell_chain(&subject, diagnosis->observed_s, finding);
    tell_part_of_step(finding, cause,
                      seconds_of(sum_cost(&finding->replica->sum, cause)[ESTIMATE_LIKELY]));
    if (affected > 1)
        add_line(finding->evidence, "%zu of the %zu replicas had the same.", affected,
                 summary->replica_count);
}

void find_causes(struct findings *findings)
{
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        find_cause(findings, cause);
}
