#include "exporter/report/compare_time.h"

#include <math.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/model/wall_rows.h"
#include "exporter/report/facts.h"
#include "exporter/report/profile.h"
#include "exporter/rules/finding.h"

enum { THIS, OTHER, SIDES };
enum { MAX_CHANGES = SIDES * (WALL_MAX_ROWS + WALL_CLASSES) + CAUSE_COUNT, LISTED_CHANGES = 8 };

/* Times that are nearer than this count as the same; so do shares, by the second. */
#define SAME_TIME 0.05
#define SAME_SHARE 0.03

#define SECONDS(seconds) (format_duration(ns_of(seconds)).text)

/* A function's time in one class, or a whole class's, or a cause's. */
struct change {
    int class, cause; /* one of them is -1 */
    const struct profile_frame *frame;
    const char *peer;
    uint64_t heaviest_ns; /* of the sample that gave the line and the peer */
    double seconds[SIDES], growth;
};

struct comparison {
    const json_t *reports[SIDES];
    bool per_step;
    double units[SIDES];  /* what seconds are divided by: the steps, or 1 */
    double time_s[SIDES]; /* of a step, or of the run */
    double observed_s[SIDES];
    double direction; /* 1 to explain why this run is slower, and -1 why it is faster */
    struct change changes[MAX_CHANGES];
    size_t count;
};

static bool is_same_time(const double seconds[SIDES])
{
    return fabs(seconds[THIS] - seconds[OTHER]) <= SAME_TIME * seconds[OTHER];
}

static double step_s(const json_t *report)
{
    return json_number_at(report, "steps/count") > 0 ? json_number_at(report, "steps/mean_s") : 0;
}

static bool is_whole(const json_t *report)
{
    return json_is_true(json_at(report, "run/ended")) && !report_is_zoomed(report);
}

/* These strike whatever code is running, so no function explains them. */
static bool is_everywhere(enum wall_class class)
{
    return class == WALL_THROTTLED || class == WALL_RUNQUEUE || class == WALL_MEMORY ||
           class == WALL_GIL || class == WALL_UNEXPLAINED;
}

static bool has_frames(const struct profile *profile)
{
    for (size_t i = 0; i < profile->count; i++)
        if (profile_own_frame(&profile->samples[i]))
            return true;
    return false;
}

/* Lines and addresses change from one run to the next, and so are no part of it. */
static bool is_same_place(const struct profile_frame *a, const struct profile_frame *b)
{
    return a && b ? strcmp(a->function, b->function) == 0 && strcmp(a->file, b->file) == 0 : a == b;
}

static void add_sample(struct comparison *comparison, int side, const struct profile_sample *sample,
                       bool by_function)
{
    const struct profile_frame *frame =
        by_function && !is_everywhere(sample->class) ? profile_own_frame(sample) : NULL;
    struct change *change = comparison->changes, *end = change + comparison->count;

    if (comparison->per_step && strcmp(sample->phase, phase_names[PHASE_IMPORT]) == 0)
        return;
    while (change < end &&
           (change->class != (int)sample->class || !is_same_place(change->frame, frame)))
        change++;
    if (change == end)
        comparison->changes[comparison->count++] =
            (struct change){sample->class, -1, frame, .peer = ""};
    change->seconds[side] += seconds_of(sample->ns);
    if (sample->ns > change->heaviest_ns && (side == THIS || !change->seconds[THIS])) {
        change->heaviest_ns = sample->ns;
        change->frame = frame;
        change->peer = sample->peer;
    }
}

static void add_profiles(struct comparison *comparison, const struct profile profiles[SIDES])
{
    bool by_function = has_frames(&profiles[THIS]) && has_frames(&profiles[OTHER]);

    for (int side = 0; side < SIDES; side++) {
        comparison->observed_s[side] = seconds_of(profiles[side].ns);
        for (size_t i = 0; i < profiles[side].count; i++)
            add_sample(comparison, side, &profiles[side].samples[i], by_function);
    }
}

/* For a run with no wall account. */
static void add_costs(struct comparison *comparison)
{
    for (int side = 0; side < SIDES; side++)
        comparison->observed_s[side] = report_running_s(comparison->reports[side]);
    for (int side = 0; side < SIDES; side++)
        if (!json_is_number(json_at(comparison->reports[side], "verdict/lost_s")))
            return;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        comparison->changes[comparison->count++] =
            (struct change){-1, cause, .peer = "",
                            .seconds = {report_lost_to_s(comparison->reports[THIS], cause),
                                        report_lost_to_s(comparison->reports[OTHER], cause)}};
}

static double share_of(const struct comparison *comparison, int side, double seconds)
{
    return fmin(seconds / fmax(comparison->observed_s[side], 1e-9), 1);
}

/* In seconds of a step, or else as a share of the run: two runs need not have done as much. */
static double weight_of(const struct comparison *comparison, int side, double seconds)
{
    return comparison->per_step ? seconds / comparison->units[side]
                                : share_of(comparison, side, seconds);
}

static bool is_noise(const struct comparison *comparison, const struct change *change)
{
    double error = 0, least = SAME_SHARE;

    for (int side = 0; side < SIDES; side++) {
        /* A report's error is that of half of its time. */
        double share = fmin(share_of(comparison, side, change->seconds[side]), 0.5);
        double error_s = json_number_at(comparison->reports[side], "wall/error_s");
        error = hypot(error, weight_of(comparison, side, 2 * sqrt(share * (1 - share)) * error_s));
    }
    if (comparison->per_step)
        least *= fmin(comparison->time_s[THIS], comparison->time_s[OTHER]);
    return fabs(change->growth) < fmax(error, least);
}

/* Its share moved only because the rest of the run did. */
static bool is_bystander(const struct comparison *comparison, const struct change *change)
{
    const double *seconds = change->seconds;

    return !comparison->per_step && change->growth < 0 &&
           fabs(seconds[THIS] - seconds[OTHER]) <
               SAME_SHARE * fmax(comparison->observed_s[THIS], comparison->observed_s[OTHER]);
}

static int largest_growth_first(const void *left, const void *right)
{
    const struct change *a = left, *b = right;

    return COMPARE(a->growth < 0, b->growth < 0)       ?: COMPARE(fabs(b->growth), fabs(a->growth))
           ?: COMPARE(a->class, b->class) ?: COMPARE(a->cause, b->cause);
}

/* What explains the difference comes first, and then what went against it. */
static void rank_changes(struct comparison *comparison)
{
    double lost[SIDES];
    size_t kept = 0;

    for (int side = 0; side < SIDES; side++)
        lost[side] =
            share_of(comparison, side, json_number_at(comparison->reports[side], "verdict/lost_s"));
    comparison->direction =
        copysign(1, !comparison->per_step && fabs(lost[THIS] - lost[OTHER]) > SAME_TIME
                        ? lost[THIS] - lost[OTHER]
                        : comparison->time_s[THIS] - comparison->time_s[OTHER]);
    for (size_t i = 0; i < comparison->count; i++) {
        struct change change = comparison->changes[i];

        change.growth =
            comparison->direction * (weight_of(comparison, THIS, change.seconds[THIS]) -
                                     weight_of(comparison, OTHER, change.seconds[OTHER]));
        if (!is_noise(comparison, &change) && !is_bystander(comparison, &change))
            comparison->changes[kept++] = change;
    }
    qsort(comparison->changes, kept, sizeof(struct change), largest_growth_first);
    comparison->count = kept < LISTED_CHANGES ? kept : LISTED_CHANGES;
}

/* "in fetch (data.py:41), waiting for 10.0.0.7:9000". */
static json_t *what_json(const struct change *change)
{
    if (change->cause >= 0)
        return json_text("lost to %s", cause_title(change->cause));
    const struct profile_text activity = profile_activity(change->class, change->peer);
    return change->frame
               ? json_text("in %s, %s", profile_frame_text(change->frame).text, activity.text)
               : json_text("%s", activity.text);
}

static double rounded(double value)
{
    return round(value * 1e6) / 1e6;
}

static json_t *change_json(const struct comparison *comparison, const struct change *change)
{
    const struct profile_frame *frame = change->frame;

    return json_pack("{so ss? ss? ss? ss? so ss? sf sf sf sf}", "what", what_json(change), "class",
                     change->class >= 0 ? wall_class_names[change->class] : NULL, "cause",
                     change->cause >= 0 ? cause_names[change->cause] : NULL, "function",
                     frame ? frame->function : NULL, "file", frame ? frame->file : NULL, "line",
                     frame ? json_integer(frame->line) : json_null(), "peer",
                     change->peer[0] ? change->peer : NULL, "this_s",
                     rounded(change->seconds[THIS] / comparison->units[THIS]), "other_s",
                     rounded(change->seconds[OTHER] / comparison->units[OTHER]), "this_share",
                     rounded(share_of(comparison, THIS, change->seconds[THIS])), "other_share",
                     rounded(share_of(comparison, OTHER, change->seconds[OTHER])));
}

static void say_ratio(const struct comparison *comparison, FILE *out)
{
    const double *time_s = comparison->time_s;
    double ratio = time_s[THIS] / fmax(time_s[OTHER], 1e-9);
    bool per_step = comparison->per_step;

    if (is_same_time(time_s))
        fputs("took as long", out);
    else if (ratio >= 2)
        fprintf(out, "%s %.1f times as long", per_step ? "take" : "took", ratio);
    else if (ratio > 1)
        fprintf(out, per_step ? "are %.0f%% slower" : "took %.0f%% longer", 100 * (ratio - 1));
    else
        fprintf(out, "%s %.0f%% less time", per_step ? "take" : "took",
                fmin(100 * (1 - ratio), 99));
    fprintf(out, " (%s against %s)", SECONDS(time_s[THIS]), SECONDS(time_s[OTHER]));
}

static void say_change(const struct comparison *comparison, const struct change *change,
                       bool times_compare, FILE *out)
{
    json_auto_t *what = what_json(change);
    double more_s = comparison->direction * (change->seconds[THIS] / comparison->units[THIS] -
                                             change->seconds[OTHER] / comparison->units[OTHER]);
    double this = 100 * share_of(comparison, THIS, change->seconds[THIS]),
           other = 100 * share_of(comparison, OTHER, change->seconds[OTHER]);

    if (!times_compare || more_s <= 0) {
        fprintf(out, "; %.0f%% of its time, against %.0f%%, was %s%s", this, other,
                change->cause < 0 ? "spent " : "", json_string_value(what));
        return;
    }
    fprintf(out, "; %s %s %s", SECONDS(more_s), comparison->direction > 0 ? "more" : "less",
            json_string_value(what));
    if (!comparison->per_step)
        fprintf(out, " (%.0f%% of its time against %.0f%%)", this, other);
}

static json_t *summary_json(const struct comparison *comparison, bool has_shares)
{
    const json_t *const *reports = comparison->reports;
    bool times_compare =
        comparison->per_step || (is_whole(reports[THIS]) && is_whole(reports[OTHER]));
    char text[1024] = "";
    FILE *out = fmemopen(text, sizeof(text) - 1, "w");

    if (!out)
        return NULL;
    if (!comparison->per_step && step_s(reports[THIS]) > 0 && step_s(reports[OTHER]) > 0)
        fprintf(out, "Steps take as long (%s against %s). ", SECONDS(step_s(reports[THIS])),
                SECONDS(step_s(reports[OTHER])));
    if (times_compare) {
        fputs(comparison->per_step ? "Steps " : "This run ", out);
        say_ratio(comparison, out);
    } else {
        fprintf(out, "Only a part of %s is seen, so lengths are not compared",
                is_whole(reports[THIS]) ? "the other run" : "this run");
    }
    if (comparison->count && comparison->changes->growth > 0)
        say_change(comparison, comparison->changes, times_compare, out);
    else if (!has_shares)
        fputs("; where the time went was not measured in both", out);
    else if (!comparison->count)
        fputs(comparison->per_step ? "; no one place explains it"
                                   : "; no part of its time has a clearly different share",
              out);
    fclose(out);
    return json_text("%s.", text);
}

json_t *compare_time(const json_t *report, const json_t *other)
{
    const double steps_s[SIDES] = {step_s(report), step_s(other)};
    struct comparison comparison = {.reports = {report, other},
                                    .per_step = steps_s[THIS] > 0 && steps_s[OTHER] > 0 &&
                                                !is_same_time(steps_s),
                                    .units = {1, 1}};
    AUTO_PROFILE these = {0};
    AUTO_PROFILE others = {0};
    json_t *changes = json_array();

    for (int side = 0; side < SIDES; side++) {
        const json_t *each = comparison.reports[side];
        comparison.time_s[side] =
            comparison.per_step ? steps_s[side] : json_number_at(each, "run/duration_s");
        if (comparison.per_step)
            comparison.units[side] = json_number_at(each, "steps/count");
    }
    if (profile_make(report, &these) == 0 && profile_make(other, &others) == 0)
        add_profiles(&comparison, (const struct profile[]){these, others});
    else
        add_costs(&comparison);
    bool has_shares = comparison.count > 0;
    rank_changes(&comparison);
    for (size_t i = 0; i < comparison.count; i++)
        json_array_append_new(changes, change_json(&comparison, &comparison.changes[i]));
    return json_pack("{so ss sf sf so}", "summary", summary_json(&comparison, has_shares), "per",
                     comparison.per_step ? "step" : "run", "this_s", comparison.time_s[THIS],
                     "other_s", comparison.time_s[OTHER], "changes", changes);
}
