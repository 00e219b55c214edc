#include "exporter/render/text.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/render/run_words.h"
#include "exporter/render/text_activity.h"
#include "exporter/render/text_comparison.h"
#include "exporter/render/text_evidence.h"
#include "exporter/render/text_gpus.h"
#include "exporter/render/text_wall.h"
#include "exporter/report/facts.h"

enum { MAX_REPLICAS = 16, NAME_WIDTH = 14, COLUMNS_PER_CHARACTER = 2 };

/* "2031-05-04T10:15:00.000Z" has its date in 10 characters, and its time in the 8 from the 12th. */
static const char *time_of_day(const char *timestamp)
{
    return strlen(timestamp) > 11 ? timestamp + 11 : "";
}

static void write_heading(const struct terminal *terminal, const json_t *report)
{
    const json_t *run = json_at(report, "run"), *attempts = json_at(report, "attempts");
    const char *project = json_text_at(run, "project"), *start = json_text_at(run, "start");
    const struct ending ending =
        json_ending(json_array_get(attempts, json_array_size(attempts) - 1));
    const char *status = json_text_at(report, "polyaxon/status");

    status = status[0] ? status : ending.text;
    terminal_wrap(terminal, STYLE_BOLD, "Run ", "%s  %s%s%s", json_text_at(run, "id"), project,
                  project[0] ? "/" : "", json_text_at(run, "name"));
    if (report_is_zoomed(report))
        terminal_wrap(terminal, STYLE_BOLD, "    ", "Part of the run: %s (%s)",
                      report_stretch_text(report).text, DURATION_AT(run, "duration_s"));
    else
        terminal_wrap(terminal, STYLE_DIM, "    ", "%s from %.10s %.8s UTC%s%s",
                      DURATION_AT(run, "duration_s"), start, time_of_day(start),
                      status[0] ? ", " : "", status);
    if (json_is_object(json_at(report, "polyaxon/pipeline")))
        terminal_wrap(terminal, STYLE_DIM, "    ", "part of %s %s",
                      json_text_at(report, "polyaxon/pipeline/name"),
                      json_text_at(report, "polyaxon/pipeline/uuid"));
}

static void write_verdict(const struct terminal *terminal, const json_t *report)
{
    bool healthy = json_is_true(json_at(report, "verdict/healthy"));
    char watched[512] = "";
    size_t i, used = 0;
    json_t *line;

    fputc('\n', terminal->out);
    terminal_wrap(terminal,
                  !healthy                   ? STYLE_BAD
                  : report_is_zoomed(report) ? STYLE_BOLD
                                             : STYLE_GOOD,
                  "", "%s", json_text_at(report, "verdict/summary"));
    json_array_foreach (json_at(report, "coverage/watched"), i, line)
        if (used < sizeof(watched))
            used += snprintf(watched + used, sizeof(watched) - used, "%s%s", i ? "; " : "",
                             json_string_value(line));
    if (healthy && watched[0])
        terminal_wrap(terminal, STYLE_PLAIN, "  ", "Watched: %s.%s", watched,
                      json_is_object(json_at(report, "wall"))
                          ? ""
                          : " If it was slow, look at its own code, or at the GPU.");
    json_array_foreach (json_at(report, "coverage/notes"), i, line)
        terminal_wrap(terminal, STYLE_PLAIN, "  ! ", "%s", json_string_value(line));
}

static void write_cost(const struct terminal *terminal, const json_t *finding)
{
    double seconds = json_number_at(finding, "seconds");
    double range = json_number_at(finding, "seconds_max") - json_number_at(finding, "seconds_min");

    if (seconds <= 0)
        terminal_wrap(terminal, STYLE_PLAIN, "   Cost   ", "up to %s",
                      DURATION_AT(finding, "seconds_max"));
    else if (range <= 0.1 * seconds)
        terminal_wrap(terminal, STYLE_PLAIN, "   Cost   ", "%s", DURATION_AT(finding, "seconds"));
    else
        terminal_wrap(terminal, STYLE_PLAIN, "   Cost   ", "about %s (between %s and %s)",
                      DURATION_AT(finding, "seconds"), DURATION_AT(finding, "seconds_min"),
                      DURATION_AT(finding, "seconds_max"));
}

static void write_stack(const struct terminal *terminal, const char *prefix, const json_t *stack)
{
    if (json_array_size(stack))
        terminal_wrap(terminal, STYLE_PLAIN, prefix, "%s", json_stack_text(stack).text);
}

static void write_finding(const struct terminal *terminal, const json_t *finding, size_t number)
{
    const char *start = json_text_at(finding, "start"), *end = json_text_at(finding, "end");
    const char *replica = json_text_at(finding, "replica"), *node = json_text_at(finding, "node");
    int date = strncmp(start, end, 10) == 0 ? 0 : 10;
    bool on_node = strcmp(replica, node) != 0;
    char prefix[8], rank[32] = "";
    json_t *line;
    size_t i;

    if (json_is_number(json_at(finding, "rank")))
        snprintf(rank, sizeof(rank), ", rank %.0f", json_number_at(finding, "rank"));
    snprintf(prefix, sizeof(prefix), "%d. ", (int)(number % 100));
    fputc('\n', terminal->out);
    terminal_wrap(terminal, STYLE_BOLD, prefix, "%s (%s)", json_text_at(finding, "title"),
                  json_text_at(finding, "kind"));
    terminal_wrap(terminal, STYLE_PLAIN, "   ", "%s", json_text_at(finding, "summary"));
    write_cost(terminal, finding);
    terminal_wrap(terminal, STYLE_PLAIN, "   When   ", "%.*s%s%.8s to %.*s%s%.8s UTC", date, start,
                  date ? " " : "", time_of_day(start), date, end, date ? " " : "",
                  time_of_day(end));
    terminal_wrap(terminal, STYLE_PLAIN, "   Where  ", "%s%s%s%s", replica, on_node ? " on " : "",
                  on_node ? node : "", rank);
    write_stack(terminal, "   Loop   ", json_at(finding, "stack"));
    write_stack(terminal, "   Worker ", json_at(finding, "chain_end/stack"));
    json_array_foreach (json_at(finding, "evidence"), i, line)
        terminal_wrap(terminal, STYLE_PLAIN, i ? "          " : "   Why    ", "%s",
                      json_string_value(line));
    terminal_wrap(terminal, STYLE_BOLD, "   Fix    ", "%s", json_text_at(finding, "advice"));
}

static double mean_at(const json_t *shares, size_t first)
{
    double sum = 0;

    for (size_t i = first; i < first + COLUMNS_PER_CHARACTER; i++)
        sum += json_number_value(json_array_get(shares, i));
    return sum / COLUMNS_PER_CHARACTER;
}

static void write_timeline(const struct terminal *terminal, const json_t *timeline)
{
    const json_t *observed = json_at(timeline, "observed");
    const char *cause;
    json_t *shares;

    for (size_t i = 0; i < json_array_size(observed); i += COLUMNS_PER_CHARACTER) {
        double lost = 0;
        json_object_foreach (json_at(timeline, "causes"), cause, shares)
            lost += mean_at(shares, i);
        if (mean_at(observed, i) > 0)
            terminal_level(terminal, lost);
        else
            fputc(' ', terminal->out);
    }
}

static void write_replica(const struct terminal *terminal, const json_t *report,
                          const json_t *replica)
{
    const char *cause, *worst = "";
    double worst_s = 0.03 * json_number_at(replica, "observed_s");
    json_t *seconds;

    json_object_foreach (json_at(replica, "costs"), cause, seconds) {
        worst = json_number_value(seconds) > worst_s ? cause : worst;
        worst_s = fmax(worst_s, json_number_value(seconds));
    }
    fputs(report_marks_straggler(report, replica) ? "> " : "  ", terminal->out);
    terminal_cell(terminal, json_text_at(replica, "name"), NAME_WIDTH);
    fputs(" |", terminal->out);
    write_timeline(terminal, json_at(replica, "timeline"));
    fprintf(terminal->out, "| %3.0f%%%s%.18s\n",
            100 * json_number_at(replica, "lost_s") /
                fmax(json_number_at(replica, "observed_s"), 1e-9),
            worst[0] ? " " : "", worst);
}

/* Of many replicas, those that lost most. */
static void write_replicas(const struct terminal *terminal, const json_t *report)
{
    const json_t *replicas = json_at(report, "replicas");
    size_t count = json_array_size(replicas);

    terminal_heading(terminal, count > 1
                                   ? "Share of time lost, from start to end (> held up the rest)"
                                   : "Share of time lost, from start to end");
    for (size_t i = 0; i < count; i++)
        if (json_rank_by(replicas, i, "lost_s", 1, MAX_REPLICAS) < MAX_REPLICAS)
            write_replica(terminal, report, json_array_get(replicas, i));
    if (count > MAX_REPLICAS)
        terminal_wrap(terminal, STYLE_DIM, "  ", "and %zu that lost less; --format html shows all",
                      count - MAX_REPLICAS);
}

static void write_attempts(const struct terminal *terminal, const json_t *attempts)
{
    json_t *attempt;
    size_t i;

    if (json_array_size(attempts) < 2 &&
        !json_is_number(json_at(json_array_get(attempts, 0), "scheduling_s")))
        return;
    terminal_heading(terminal, "Attempts");
    json_array_foreach (attempts, i, attempt) {
        const struct ending ending = json_ending(attempt);
        const char *reason = ending.text;
        char prefix[32], before[128] = "";
        snprintf(prefix, sizeof(prefix), "  %zu  ", i + 1);
        if (json_is_number(json_at(attempt, "scheduling_s")))
            snprintf(before, sizeof(before), "scheduling %s, start-up %s, ",
                     DURATION_AT(attempt, "scheduling_s"), DURATION_AT(attempt, "startup_s"));
        terminal_wrap(terminal, STYLE_PLAIN, prefix, "%.8s: %sran %s, %s",
                      time_of_day(json_text_at(attempt, "start")), before,
                      DURATION_AT(attempt, "duration_s"),
                      reason[0]                                 ? reason
                      : json_is_true(json_at(attempt, "ended")) ? "ended"
                                                                : "not ended");
    }
}

static void write_stages(const struct terminal *terminal, const json_t *stages)
{
    json_t *stage;
    size_t i;

    json_array_foreach (stages, i, stage) {
        char prefix[32], pods[32] = "", lost[64] = "";
        const char *reason = json_text_at(stage, "end_reason");

        if (!i)
            terminal_heading(terminal, "Stages");
        snprintf(prefix, sizeof(prefix), "  %.8s  ", time_of_day(json_text_at(stage, "start")));
        if (json_number_at(stage, "replicas") > 1)
            snprintf(pods, sizeof(pods), " on %.0f pods", json_number_at(stage, "replicas"));
        if (json_number_at(stage, "lost_s") >= 0.05 * json_number_at(stage, "duration_s"))
            snprintf(lost, sizeof(lost), ", lost %s", DURATION_AT(stage, "lost_s"));
        terminal_wrap(terminal, STYLE_PLAIN, prefix, "%s: ran %s%s%s%s%s",
                      json_text_at(stage, "name"), DURATION_AT(stage, "duration_s"), pods, lost,
                      reason[0] ? ", " : "", reason);
    }
}

void report_write_text(const json_t *report, FILE *out)
{
    const struct terminal terminal = terminal_of(out);
    const char *name;
    json_t *item;
    size_t i;

    write_heading(&terminal, report);
    text_write_comparison(&terminal, json_at(report, "comparison"));
    write_verdict(&terminal, report);
    text_write_wall(&terminal, json_at(report, "wall"));
    text_write_steps(&terminal, report);
    json_array_foreach (json_at(report, "findings"), i, item)
        write_finding(&terminal, item, i + 1);
    text_write_top_lines(&terminal, report);
    if (!json_is_null(json_at(report, "verdict/lost_s")))
        write_replicas(&terminal, report);
    text_write_gpus(&terminal, report);
    write_stages(&terminal, json_at(report, "stages"));
    if (!report_is_zoomed(report))
        write_attempts(&terminal, json_at(report, "attempts"));
    text_write_evidence(&terminal, report);
    text_write_syscalls(&terminal, json_at(report, "syscalls"));
    text_write_activity(&terminal, "Activity", json_at(report, "activity"));
    if (json_object_size(json_at(report, "links")))
        fputc('\n', out);
    /* Not wrapped: a link must stay whole. */
    json_object_foreach (json_at(report, "links"), name, item)
        fprintf(out, "%s: %s\n", name, json_string_value(item) ?: "");
}

void runs_write_text(const json_t *runs, FILE *out)
{
    enum { WIDEST_NAME = 32 };
    int width = strlen("NAME");
    json_t *run;
    size_t i;

    json_array_foreach (json_at(runs, "runs"), i, run)
        width = MAX(width, (int)strnlen(json_text_at(run, "name"), WIDEST_NAME));
    fprintf(out, "%-32s  %-16s  %-20s  %-*s  %s\n", "RUN", "STARTED (UTC)", "TIME", width, "NAME",
            "VERDICT");
    json_array_foreach (json_at(runs, "runs"), i, run) {
        char length[64];

        snprintf(length, sizeof(length), "%s %s", DURATION_AT(run, "duration_s"),
                 run_state_word(run));
        fprintf(out, "%-32s  %.10s %.5s  %-20s  %-*s  %s\n", json_text_at(run, "locator"),
                json_text_at(run, "start"), time_of_day(json_text_at(run, "start")), length, width,
                json_text_at(run, "name"), run_verdict_words(run).text);
    }
}
