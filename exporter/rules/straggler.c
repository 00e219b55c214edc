#include <math.h>

#include "exporter/rules/cost_ranges.h"
#include "exporter/rules/finding.h"

static enum cause own_cause(const struct blame *blame)
{
    enum cause worst = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        worst = blame->alone_s[cause] > blame->alone_s[worst] ? (enum cause)cause : worst;
    return blame->late_s > blame->alone_s[worst] ? CAUSE_NONE : worst;
}

static const char *title_of(enum cause cause)
{
    return cause == CAUSE_NONE ? "its own work" : cause_title(cause);
}

static void describe_late_work(struct finding *finding, const struct diagnosis *diagnosis,
                               const struct loss *loss, double seconds)
{
    double error_s = sampling_error_s(&finding->replica->sum, seconds);

    finding->seconds[ESTIMATE_LIKELY] = seconds;
    finding->seconds[ESTIMATE_LEAST] = fmax(seconds - error_s, 0);
    finding->seconds[ESTIMATE_MOST] = fmin(seconds + error_s, diagnosis->observed_s);
    date_finding(finding, diagnosis, loss);
    add_line(finding->evidence,
             "It waited least for the others, and nothing on its node held it back.");
    SAY(finding->advice,
        "Look for work that only this rank does, for a larger share of the data, or "
        "for a slower CPU or GPU.");
}

static void tell_of(struct findings *findings, size_t replica, const struct loss *loss)
{
    const struct diagnosis *diagnosis = findings->diagnosis;
    enum cause cause = own_cause(&diagnosis->blames[replica]);
    double seconds = loss->seconds;
    char label[128];

    if (cause != CAUSE_NONE)
        seconds -= fmin(findings->hung_s[cause], diagnosis->blames[replica].alone_s[cause]);
    if (!diagnosis_matters(diagnosis, seconds))
        return;
    struct finding *finding = add_finding(findings, "straggler", "a slow replica",
                                          &diagnosis->summary->replicas[replica]);
    double share = diagnosis_straggler_s(diagnosis, replica) / loss->seconds;
    finding->cause = cause == CAUSE_NONE ? wall_class_names[WALL_COMPUTE] : cause_kind(cause);
    if (cause == CAUSE_NONE)
        describe_late_work(finding, diagnosis, loss, seconds);
    else
        describe_cause(finding, diagnosis, cause, loss, seconds);
    replica_label(finding->replica, label);
    SAY(finding->title, "One replica held up the rest");
    SAY(finding->summary, "%s was slowed by %s, and the others had to wait for it.%s", label,
        title_of(cause),
        share < 1 - STRAGGLER_LARGE_PART ? " At other times the slowest replica was another." : "");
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
