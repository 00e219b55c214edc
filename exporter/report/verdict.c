#include "exporter/report/verdict.h"

#include <math.h>

#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/text.h"
#include "exporter/report/facts.h"
#include "exporter/report/gaps.h"

/* From this share, what is unexplained, or lost in small pieces, is worth a word. */
#define NOTABLE_SHARE 0.1
/* GPUs that are idle for this share are not healthy, even if no wait explains it. */
#define STARVING_SHARE (1.0 / 3)
#define LEAST_STARVING_S 5

/* Past three windows: room for an agent's restart, or a backend's short outage. */
#define SILENT_AFTER_NS (900 * NS_PER_S)

struct sentences {
    char text[1024];
};

#define ADD(sentences, ...) SAY_MORE((sentences)->text, __VA_ARGS__)

bool run_went_silent(const struct summary *summary, uint64_t now_ns)
{
    uint64_t window_ns = summary->sum.observed_ns / (summary->sum.windows ?: 1);

    return !summary->outline.ended && !summary->zoomed &&
           now_ns > summary->outline.end_ns + 3 * window_ns + SILENT_AFTER_NS;
}

static double lost_to_findings_s(const json_t *report)
{
    double seconds = 0;
    json_t *finding;
    size_t i;

    json_array_foreach (json_at(report, "findings"), i, finding)
        seconds += json_number_at(finding, "seconds");
    return seconds;
}

/* A run of the first release has costs, though no wall account. */
static bool is_loss_measured(const struct sum *sum)
{
    return sum_has_wall(sum) || (sum->measured[TOTAL_CPU_TIME] &&
                                 !attrs_find(&sum->facts, not_measured_key(SIGNAL_WALL)));
}

static const json_t *last_attempt(const json_t *report)
{
    const json_t *attempts = json_at(report, "attempts");

    return json_array_get(attempts, json_array_size(attempts) - 1);
}

static bool has_failed(const json_t *report, const json_t *attempt)
{
    const char *reason = json_text_at(attempt, "end_reason");

    if (strcmp(reason, "Deleted") == 0 && strcmp(json_text_at(report, "run/kind"), "service") == 0)
        return false;
    return json_number_at(attempt, "exit_code") > 0 || strcmp(reason, "Error") == 0 ||
           strcmp(reason, "Evicted") == 0 || strcmp(reason, "DeadlineExceeded") == 0;
}

static bool serves(const json_t *report)
{
    json_t *row;
    size_t i;

    json_array_foreach (json_at(report, "wall/rows"), i, row)
        if (strcmp(json_text_at(row, "class"), "idle") == 0 &&
            strstr(json_text_at(row, "end/call"), "epoll"))
            return true;
    return strcmp(json_text_at(report, "run/kind"), "service") == 0;
}

/* Each of these keeps a run with no finding from being called healthy. */
static void add_doubts(const json_t *report, const struct summary *summary,
                       struct sentences *doubts)
{
    const json_t *last = last_attempt(report);
    double seen = json_number_at(report, "coverage/replicas_observed");
    double expected = json_number_at(report, "coverage/replicas_expected");
    double missing_s = seconds_of(summary_unobserved_ns(summary));
    double missing = missing_s / fmax(missing_s + seconds_of(summary->sum.observed_ns), 1e-9);
    double unexplained = json_number_at(report, "wall/by/unexplained_s") /
                         fmax(json_number_at(report, "wall/observed_s"), 1e-9);

    if (has_failed(report, last))
        ADD(doubts, "The run failed: %s. ", json_ending(last).text);
    if (json_is_object(json_at(report, "died_first")) &&
        (has_failed(report, last) || !json_is_true(json_at(report, "run/ended"))))
        ADD(doubts, "%s ", json_text_at(report, "died_first/summary"));
    if (json_is_true(json_at(report, "run/silent")))
        ADD(doubts, "The run went silent at %s UTC, with no record of its end. ",
            format_clock(summary->outline.end_ns).text);
    if (seen < expected)
        ADD(doubts, "Only %.0f of its %.0f replicas %s observed. ", seen, expected,
            seen > 1 ? "were" : "was");
    else if (summary->absent_pods)
        ADD(doubts, "%zu of its %zu pods could not be read. ", summary->absent_pods,
            summary->absent_pods + summary->replica_count);
    if (summary_headless_pods(summary))
        ADD(doubts, "Its start is missing, so this covers only a part of it. ");
    if (missing > NOTABLE_SHARE && missing_s >= 0.5)
        ADD(doubts, "%.0f%% of its time has no record. ", 100 * missing);
    if (unexplained > NOTABLE_SHARE && json_number_at(report, "wall/by/unexplained_s") >= 0.5)
        ADD(doubts, "%.0f%% of its time is unexplained. ", 100 * unexplained);
}

/* Start-up aside. */
static bool gpus_starve(const json_t *report)
{
    double idle_s = json_number_at(report, "gpu_time/idle_s") -
                    json_number_at(report, "gpu_time/idle_by/start_s");

    return idle_s > STARVING_SHARE * (idle_s + json_number_at(report, "gpu_time/busy_s")) &&
           json_number_at(report, "wall/observed_s") >= LEAST_STARVING_S && !serves(report);
}

static double small_losses_s(const struct diagnosis *diagnosis)
{
    double seconds = 0;

    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        seconds += diagnosis->causes[cause].seconds;
    return seconds;
}

json_t *verdict_json(const json_t *report, const struct diagnosis *diagnosis,
                     const char *chief_cause)
{
    const struct summary *summary = diagnosis->summary;
    const json_t *findings = json_at(report, "findings"), *first = json_array_get(findings, 0);
    bool is_over = summary->outline.ended || json_is_true(json_at(report, "run/silent"));
    const char *when = summary->zoomed ? " in this stretch" : is_over ? "" : " so far";
    double observed_s = diagnosis->observed_s, small = small_losses_s(diagnosis) / observed_s;
    double lost_s = floor(1000 * fmin(lost_to_findings_s(report), observed_s) + 1e-6) / 1000;
    bool is_measured = is_loss_measured(&summary->sum);
    struct sentences doubts = {""}, verdict = {""};

    add_doubts(report, summary, &doubts);
    if (!first && gpus_starve(report))
        ADD(&doubts, "%s",
            json_number_at(report, "gpu_time/idle_by/unused_s") >
                    json_number_at(report, "gpu_time/idle_s") / 2
                ? "Ask for fewer GPUs, or start a rank for each. "
                : "No wait explains that, so the loop's own code does not keep them fed: see its "
                  "top lines, and try larger batches or torch.compile. ");
    if (json_is_object(json_at(report, "gpu_time")))
        ADD(&verdict, "%s ", json_text_at(report, "gpu_time/summary"));
    if (json_number_at(first, "seconds") > 0)
        ADD(&verdict, "About %s of %s (%.0f%%) was lost%s, %sto %s. ",
            format_duration(ns_of(lost_s)).text, format_duration(ns_of(observed_s)).text,
            100 * lost_s / observed_s, when, json_array_size(findings) > 1 ? "chiefly " : "",
            chief_cause);
    else if (first)
        ADD(&verdict, "%s. ", json_text_at(first, "title"));
    ADD(&verdict, "%s", doubts.text);
    if (!is_measured)
        ADD(&verdict, "Time lost was not measured. ");
    else if (!first && small >= NOTABLE_SHARE)
        ADD(&verdict,
            "No one cause is large enough to name%s, but small waits add up to %.0f%% of %s. ",
            when, 100 * small, summary->zoomed ? "it" : "the run");
    else if (!first && doubts.text[0])
        ADD(&verdict, "Nothing else that was watched cost it much time%s. ", when);
    else if (!first)
        ADD(&verdict, "Nothing found%s: nothing that was watched cost %s much time. ", when,
            summary->zoomed ? "it" : "this run");
    if (!first && is_measured && serves(report))
        ADD(&verdict, "The latency of its requests is not measured. ");
    verdict.text[strlen(verdict.text) - 1] = '\0';
    return json_pack("{sb so so so sb}", "healthy", !first && is_measured && !doubts.text[0],
                     "summary", json_text("%s", verdict.text), "lost_s",
                     is_measured ? json_real(lost_s) : json_null(), "lost_share",
                     is_measured ? json_real(lost_s / fmax(observed_s, 1e-9)) : json_null(),
                     "failed", has_failed(report, last_attempt(report)));
}
