#include "exporter/report/coverage.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/report/gaps.h"

static json_t *watched_json(const struct summary *summary)
{
    static const struct {
        enum total total;
        const char *what;
    } subjects[] = {
        {TOTAL_WALL_TICKS, "what its loop waited for"},
        {TOTAL_CPU_TIME, "CPU limits and queueing"},
        {TOTAL_CPU_TIME, "waits for disks, mounts and memory"},
        {TOTAL_BLOCK_READS, "block I/O"},
        {TOTAL_DNS_QUERIES, "DNS"},
        {TOTAL_TCP_RETRANSMITTED, "TCP retransmits"},
        {TOTAL_PROCESS_STARTS, "OOM kills"},
    };
    json_t *watched = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
        if (summary->sum.measured[subjects[i].total])
            add_line(watched, "%s", subjects[i].what);
    if (sum_gpu_time_s(&summary->sum) > 0)
        add_line(watched, "its GPUs");
    return watched;
}

static void note_missing_spans(const struct summary *summary, json_t *notes)
{
    size_t headless = summary_headless_pods(summary), open = 0;

    for (size_t i = 0; !summary->zoomed && i < summary->replica_count; i++)
        open += !summary->replicas[i].ended;
    if (summary->absent_pods)
        add_line(notes, "%zu of %zu pods are left out: %s.", summary->absent_pods,
                 summary->absent_pods + summary->replica_count,
                 summary->replica_count < SUMMARY_MAX_REPLICAS
                     ? "their traces are missing or have expired"
                     : "a report holds no more");
    if (summary->earlier_job_end_ns)
        add_line(notes, "An earlier job had this id. It ended at %s UTC; --from and --to show it.",
                 format_clock(summary->earlier_job_end_ns).text);
    if (headless)
        add_line(notes, "The first spans of %zu of %zu pods are missing or have expired.", headless,
                 summary->replica_count);
    if (open == summary->replica_count)
        add_line(notes, "The run had not ended by %s UTC, or its later spans are missing.",
                 format_clock(summary->outline.end_ns).text);
    else if (open)
        add_line(notes,
                 "%zu of %zu pods have no last span: they still run, or their node went away.",
                 open, summary->replica_count);
}

static void note_gaps(const struct summary *summary, json_t *notes)
{
    struct gap gaps[SUMMARY_MAX_GAPS];

    /* The last is the same for every run, and stays in not_measured alone. */
    for (size_t i = 0, count = summary_gaps(summary, gaps); i < count; i++)
        if (strcmp(gaps[i].what, "tcp.download_loss") != 0)
            add_line(notes, "Not measured (%s): %s.", gaps[i].what, gaps[i].why);
}

static void note_clock_skew(const struct diagnosis *diagnosis, json_t *notes)
{
    size_t skewed = 0;

    for (size_t i = 0; i < diagnosis->summary->replica_count; i++)
        skewed += diagnosis->timeline.replicas[i].clock_ahead_ns != 0;
    if (skewed)
        add_line(notes,
                 "The nodes' clocks seem to differ, so the times of %zu replicas were shifted to "
                 "line up.",
                 skewed);
}

json_t *coverage_json(const struct diagnosis *diagnosis, const int *attempt_of)
{
    const struct summary *summary = diagnosis->summary;
    json_t *notes = json_array();
    json_int_t observed = 0, apart = 0, expected = 0;
    int last_attempt = 0;

    for (size_t i = 0; i < summary->replica_count; i++)
        last_attempt = MAX(last_attempt, attempt_of[i]);
    for (size_t i = 0; i < summary->replica_count; i++) {
        observed += attempt_of[i] == last_attempt;
        apart += attempt_of[i] == last_attempt && !replica_is_in_step(&summary->replicas[i]);
        expected = MAX(expected, attrs_int(&summary->replicas[i].sum.facts, "ml.replica.count", 0));
    }
    observed -= apart < observed ? apart : 0;
    if (observed < expected)
        add_line(notes, "%lld of %lld replicas observed.", observed, expected);
    note_missing_spans(summary, notes);
    note_gaps(summary, notes);
    note_clock_skew(diagnosis, notes);
    return json_pack("{sI so sI so so}", "replicas_observed", observed, "replicas_expected",
                     expected ? json_integer(expected) : json_null(), "events_left_out",
                     (json_int_t)summary->events_left_out, "watched", watched_json(summary),
                     "notes", notes);
}
