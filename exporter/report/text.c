#include "exporter/report/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/report/format.h"
#include "exporter/report/gaps.h"
#include "exporter/report/terminal.h"

#define DURATION(ns) (format_duration(ns).text)

enum { MAX_ROWS = 4, MAX_REPLICAS = 16, MAX_EVENTS = 6, BAR_WIDTH = 16 };

static void write_heading(const struct summary *summary, FILE *out)
{
    const struct run_outline *outline = &summary->outline;
    const struct attrs *run = &outline->run;
    const char *project = attrs_string(run, "ml.run.project");
    const struct attrs *only = summary->replica_count == 1 ? &summary->replicas[0].facts : NULL;
    const char *reason = only ? attrs_string(only, "runprobe.pod.end_reason") : "";

    fprintf(out, "Run %s\n", attrs_string(run, "ml.run.id"));
    terminal_item(out, "name", "%s (%s%s%s)", attrs_string(run, "ml.run.name"),
                  attrs_string(run, "ml.run.platform"), project[0] ? ", project " : "", project);
    terminal_item(out, "time", "%s from %s UTC%s%s", DURATION(outline->end_ns - outline->start_ns),
                  format_clock(outline->start_ns).text,
                  !outline->ended ? ", not ended yet"
                  : reason[0]     ? ", "
                                  : "",
                  reason);
    if (attrs_find(run, "ml.run.url"))
        terminal_item(out, "page", "%s", attrs_string(run, "ml.run.url"));
    if (only && attrs_number(only, "runprobe.limit.cpu_cores", 0) > 0)
        terminal_item(out, "CPU limit", "%.3g cores",
                      attrs_number(only, "runprobe.limit.cpu_cores", 0));
}

/* Sleep has no bar: idle threads would dwarf all else. */
static void write_thread_time(const struct sums *sums, FILE *out)
{
    static const char *const meanings[ROW_COLUMNS] = {
        "running",
        "ready, waiting for a CPU",
        "held by a CPU quota",
        "waiting for a disk",
        "waiting for NFS, FUSE or the like",
        "waiting for memory",
        "waiting for a kernel lock or driver",
        "idle by their own choice",
    };
    const uint64_t *times = &sums->totals[TOTAL_CPU_TIME];
    uint64_t longest = 1;

    for (int i = 0; i <= STALL_COUNT; i++)
        longest = MAX(longest, times[i]);
    fputs("\nThread time (summed over threads, so not wall time)\n", out);
    for (int i = 0; i < ROW_COLUMNS; i++) {
        int bar =
            i <= STALL_COUNT ? (int)((double)times[i] / (double)longest * BAR_WIDTH + 0.5) : 0;
        terminal_item(out, i ? reason_names[i - 1] : "cpu", "%11s  %-*.*s %s", DURATION(times[i]),
                      BAR_WIDTH, bar, "################", meanings[i]);
    }
}

static void write_rows(const struct sums *sums, enum breakdown_kind kind, const char *label,
                       FILE *out)
{
    const struct breakdown *table = &sums->breakdowns[kind];
    bool is_time = key_is_time(breakdown_infos[kind].columns[0]);
    char text[MAX_ROWS * 192] = "";

    for (size_t i = 0, used = 0; i < MIN(table->count, MAX_ROWS); i++) {
        struct formatted amount = format_duration(table->rows[i].values[0]);
        if (!is_time)
            snprintf(amount.text, sizeof(amount.text), "%" PRIu64, table->rows[i].values[0]);
        used += snprintf(text + used, sizeof(text) - used, "%s%s %s", i ? ", " : "",
                         table->rows[i].name, amount.text);
    }
    if (text[0])
        terminal_item(out, label, "%s", text);
}

static void write_waits(const char *label, const uint64_t times[ROW_COLUMNS], FILE *out)
{
    const uint64_t *waits = times + 1;
    uint64_t waited = 0;
    int worst = 0;

    for (int i = 0; i < STALL_COUNT; i++) {
        waited += waits[i];
        worst = waits[i] > waits[worst] ? i : worst;
    }
    fputs("  ", out);
    terminal_cell(out, label, 24);
    fprintf(out, " cpu %-11s waited %s", DURATION(times[0]), DURATION(waited));
    if (waited)
        fprintf(out, ", %.0f%% %s", 100.0 * (double)waits[worst] / (double)waited,
                reason_names[worst]);
    fputc('\n', out);
}

static void write_who_waited(const struct summary *summary, FILE *out)
{
    const struct sums *sums = &summary->sums;
    const struct breakdown *threads = &sums->breakdowns[BREAKDOWN_THREADS];
    char label[128];

    terminal_item(out, "CPU held by", "own threads %s, other workloads %s, the system %s",
                  DURATION(sums->totals[TOTAL_RUNQUEUE_OWN]),
                  DURATION(sums->totals[TOTAL_RUNQUEUE_WORKLOADS]),
                  DURATION(sums->totals[TOTAL_RUNQUEUE_SYSTEM]));
    write_rows(sums, BREAKDOWN_NEIGHBORS, "neighbours", out);
    write_rows(sums, BREAKDOWN_FILESYSTEMS, "file systems", out);
    if (threads->count > 1)
        fputs("\nBy thread name\n", out);
    for (size_t i = 0; threads->count > 1 && i < MIN(threads->count, MAX_ROWS); i++)
        write_waits(threads->rows[i].name, threads->rows[i].values, out);
    if (summary->replica_count > 1)
        fputs("\nBy replica\n", out);
    for (size_t i = 0; summary->replica_count > 1 && i < MIN(summary->replica_count, MAX_REPLICAS);
         i++)
        write_waits(replica_label(&summary->replicas[i], label),
                    &summary->replicas[i].sums.totals[TOTAL_CPU_TIME], out);
    if (summary->replica_count > MAX_REPLICAS)
        fprintf(out, "  and %zu more, in --format json\n", summary->replica_count - MAX_REPLICAS);
}

static void write_io(const struct sums *sums, FILE *out)
{
    const uint64_t *totals = sums->totals;

    fputs("\nI/O and processes\n", out);
    if (sums->measured[TOTAL_DNS_QUERIES])
        terminal_item(out, "DNS",
                      "queries %" PRIu64 ", timeouts %" PRIu64 ", NXDOMAIN %" PRIu64 ", time %s",
                      totals[TOTAL_DNS_QUERIES], totals[TOTAL_DNS_TIMEOUTS],
                      totals[TOTAL_DNS_NXDOMAIN], DURATION(totals[TOTAL_DNS_TIME]));
    if (totals[TOTAL_DNS_SEARCHES])
        terminal_item(out, "search path", "%.1f wasted queries an answer, time %s",
                      (double)totals[TOTAL_DNS_SEARCH_MISSES] / (double)totals[TOTAL_DNS_SEARCHES],
                      DURATION(totals[TOTAL_DNS_SEARCH_WAIT]));
    if (totals[TOTAL_TCP_AFFECTED])
        terminal_item(
            out, "TCP",
            "retransmitted segments %" PRIu64 " (%.1f%% on those connections), timeouts %" PRIu64,
            totals[TOTAL_TCP_RETRANSMITTED],
            100.0 * (double)totals[TOTAL_TCP_RETRANSMITTED] / (double)totals[TOTAL_TCP_AFFECTED],
            totals[TOTAL_TCP_TIMEOUTS]);
    else if (sums->measured[TOTAL_TCP_RETRANSMITTED])
        terminal_item(out, "TCP", "retransmitted segments %" PRIu64,
                      totals[TOTAL_TCP_RETRANSMITTED]);
    write_rows(sums, BREAKDOWN_PEERS, "peers", out);
    if (sums->measured[TOTAL_BLOCK_READS])
        terminal_item(out, "block I/O", "reads %" PRIu64 " (%s), writes %" PRIu64 " (%s), time %s",
                      totals[TOTAL_BLOCK_READS], format_bytes(totals[TOTAL_BLOCK_READ_BYTES]).text,
                      totals[TOTAL_BLOCK_WRITES],
                      format_bytes(totals[TOTAL_BLOCK_WRITE_BYTES]).text,
                      DURATION(totals[TOTAL_BLOCK_TIME]));
    write_rows(sums, BREAKDOWN_DISKS, "disks", out);
    if (sums->measured[TOTAL_PROCESS_STARTS])
        terminal_item(out, "processes",
                      "started %" PRIu64 ", failed %" PRIu64 ", OOM-killed %" PRIu64,
                      totals[TOTAL_PROCESS_STARTS], totals[TOTAL_PROCESS_FAILURES],
                      totals[TOTAL_PROCESS_OOM_KILLS]);
}

static void write_event(const struct span_event *event, double seconds, FILE *out)
{
    static const char *const details[][2] = {
        {"thread.name", " in "},
        {"runprobe.holder.name", " behind "},
        {"system.filesystem.type", " on "},
        {"system.device", " on "},
        {"dns.question.name", " for "},
        {"network.peer.address", " to "},
    };
    char text[1024] = "";

    for (size_t i = 0, used = 0; i < ARRAY_SIZE(details) && used < sizeof(text); i++)
        if (attrs_string(&event->attrs, details[i][0])[0])
            used += snprintf(text + used, sizeof(text) - used, "%s%s", details[i][1],
                             attrs_string(&event->attrs, details[i][0]));
    terminal_item(out, DURATION(ns_of(seconds)), "%s%s", (strchr(event->name, '.') ?: "?") + 1,
                  text);
}

void report_write_text(const struct summary *summary, FILE *out)
{
    struct gap gaps[SUMMARY_MAX_GAPS];

    write_heading(summary, out);
    if (summary->sums.measured[TOTAL_CPU_TIME]) {
        write_thread_time(&summary->sums, out);
        write_who_waited(summary, out);
    }
    write_io(&summary->sums, out);
    for (size_t i = 0; i < MIN(summary->event_count, MAX_EVENTS); i++) {
        double seconds = attrs_number(&summary->events[i].event.attrs, "runprobe.duration_s", 0);
        if (seconds <= 0)
            break;
        fputs(i == 0 ? "\nLongest of each kind\n" : "", out);
        write_event(&summary->events[i].event, seconds, out);
    }
    for (size_t i = 0, count = summary_gaps(summary, gaps); i < count; i++) {
        fputs(i == 0 ? "\nNot measured\n" : "", out);
        terminal_item(out, strtok(gaps[i].what, "."), "%s", gaps[i].why);
    }
}

void runs_write_text(const struct run_outline *runs, size_t count, FILE *out)
{
    fprintf(out, "%-32s  %-16s  %-11s  %s\n", "RUN", "STARTED (UTC)", "TIME", "NAME");
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%-32s  %.16s  %-11s  %s\n", attrs_string(&runs[i].run, "ml.run.id"),
                format_clock(runs[i].start_ns).text, DURATION(runs[i].end_ns - runs[i].start_ns),
                attrs_string(&runs[i].run, "ml.run.name"));
}
