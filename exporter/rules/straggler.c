#include <ctype.h>
#include <math.h>

#include "exporter/rules/cost_ranges.h"
#include "exporter/rules/excess.h"
#include "exporter/rules/subject.h"

/* For a replica whose chains are not known. */
static enum cause own_cause(const struct blame *blame)
{
    enum cause worst = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        worst = blame->alone_s[cause] > blame->alone_s[worst] ? (enum cause)cause : worst;
    return blame->late_s > blame->alone_s[worst] ? CAUSE_NONE : worst;
}

static void word_own_work(const struct excess *excess, struct finding *finding)
{
    const struct wall_key *key = &excess->chain.key;

    if (excess->seconds > 0 && key->stack[0])
        SAY(finding->summary, "It spent %s more than they did%s.", DURATION(ns_of(excess->seconds)),
            place_phrase(key->stack).text);
    add_line(finding->evidence,
             "It waited least for the others, and nothing on its node held it back.");
    SAY(finding->advice, "%s",
        key->phase == PHASE_CHECKPOINT ? "Save in the background, or have each rank save its part."
        : key->phase == PHASE_EVAL     ? "Share the evaluation among all the ranks."
        : key->phase == PHASE_DATA     ? "Give each rank batches that cost the same to prepare."
                                       : "Look for work that only this rank does, for a larger "
                                         "share of the data, or for a slower CPU or GPU.");
}

static void set_seconds(struct finding *finding, const struct diagnosis *diagnosis, double seconds)
{
    double error_s = sampling_error_s(&finding->replica->sum, seconds);

    finding->seconds[ESTIMATE_LIKELY] = seconds;
    finding->seconds[ESTIMATE_LEAST] = fmax(seconds - error_s, 0);
    finding->seconds[ESTIMATE_MOST] = fmin(seconds + error_s, diagnosis->observed_s);
}

static void word_straggler(struct finding *finding, const struct diagnosis *diagnosis,
                           enum cause cause, const struct excess *excess)
{
    struct subject subject = subject_of(diagnosis->summary, finding->replica, cause);
    char own[sizeof(finding->summary)];

    if (excess->seconds > 0 || cause == CAUSE_NONE)
        subject.chain = excess->chain;
    if (cause == CAUSE_NONE)
        word_own_work(excess, finding);
    else
        word_cause(&subject, cause, finding);
    finding->chain = subject.chain;
    finding->cause =
        cause == CAUSE_NONE ? wall_class_names[subject.chain.key.class] : cause_kind(cause);
    memcpy(own, finding->summary, sizeof(own));
    struct phrase who = rank_phrase(diagnosis->summary, finding->replica, subject.chain.key.rank);
    if (subject.chain.key.rank)
        who.text[0] = (char)toupper((unsigned char)who.text[0]);
    SAY(finding->title, "One %s held up the rest", subject.chain.key.rank ? "rank" : "replica");
    finding->lost_to = subject.chain.key.rank ? "a slow rank" : "a slow replica";
    SAY(finding->summary, "%s was slowed by %s, and the others had to wait for it.", who.text,
        cause == CAUSE_NONE ? "its own work" : cause_title(cause));
    if (cause != CAUSE_NONE && waits_for_workers(&subject) && subject.chain.key.class != WALL_GIL)
        SAY_MORE(finding->summary, " It waited%s for %s.",
                 place_phrase(subject.chain.key.stack).text, workers_phrase(&subject.chain).text);
    if (own[0] && sum_has_wall(&finding->replica->sum))
        SAY_MORE(finding->summary, " %.500s", own);
}

static void tell_of(struct findings *findings, size_t index, const struct loss *loss)
{
    const struct diagnosis *diagnosis = findings->diagnosis;
    const struct replica *replica = &diagnosis->summary->replicas[index];
    const struct blame *blame = &diagnosis->blames[index];
    const struct excess excess = excess_of(diagnosis->summary, replica, loss->seconds);
    enum cause cause = excess.seconds > 0 ? excess.chain.key.cause : own_cause(blame);
    double told_s = cause == CAUSE_NONE ? 0 : fmin(findings->hung_s[cause], blame->alone_s[cause]);
    double seconds = loss->seconds - fmax(told_s, findings->stood_s);

    if (!diagnosis_matters(diagnosis, seconds))
        return;
    struct finding *finding = add_finding(findings, "straggler", NULL, replica);
    if (sum_has_wall(&replica->sum) || cause == CAUSE_NONE)
        set_seconds(finding, diagnosis, seconds);
    else
        set_seconds_of_cause(finding, diagnosis, cause, seconds);
    date_finding(finding, diagnosis, loss);
    word_straggler(finding, diagnosis, cause, &excess);
    tell_part_of_step(finding, cause, seconds);
    if (diagnosis_straggler_s(diagnosis, index) < (1 - STRAGGLER_LARGE_PART) * loss->seconds)
        SAY_MORE(finding->summary, " At other times the slowest replica was another.");
    else if (excess.seconds > 0 && excess.rank_share < 0.5)
        SAY_MORE(finding->summary, " At other times the slowest rank was another.");
}

/* The worst replica's finding takes in the time of those that are too small for their own. */
void find_straggler(struct findings *findings)
{
    const struct diagnosis *diagnosis = findings->diagnosis;
    struct loss rest = diagnosis->straggler;
    size_t worst = 0, count = diagnosis->summary->replica_count;

    for (size_t i = 0; i < count; i++)
        worst = diagnosis_straggler_s(diagnosis, i) > diagnosis_straggler_s(diagnosis, worst)
                    ? i
                    : worst;
    for (size_t i = 0; i < count; i++) {
        struct loss own = {.seconds = diagnosis_straggler_s(diagnosis, i)};

        if (i == worst || own.seconds < STRAGGLER_LARGE_PART * diagnosis->straggler.seconds ||
            !diagnosis_matters(diagnosis, own.seconds))
            continue;
        for (int slot = 0; slot < TIMELINE_SLOTS; slot++)
            if (diagnosis->straggler_at[slot] == i)
                own.by_slot[slot] = TAKE_OR(rest.by_slot[slot], 0);
        rest.seconds -= own.seconds;
        tell_of(findings, i, &own);
    }
    tell_of(findings, worst, &rest);
}
