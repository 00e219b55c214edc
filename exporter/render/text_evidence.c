#include "exporter/render/text_evidence.h"

#include "exporter/base/text.h"

#include <string.h>

enum { MAX_ROWS = 4, MAX_EVENTS = 4 };

static double stall_s(const json_t *times, enum reason reason)
{
    char key[32];

    snprintf(key, sizeof(key), "%s_s", reason_names[reason]);
    return json_number_at(times, key);
}

static void write_times(const struct terminal *terminal, const char *name, double cpu_s,
                        const json_t *waits)
{
    static const int widths[1 + STALL_COUNT] = {8, 9, 10, 8, 10, 8, 8};

    fputs("  ", terminal->out);
    terminal_cell(terminal, name, 17);
    for (int column = 0; column <= STALL_COUNT; column++) {
        double seconds = column ? stall_s(waits, column - 1) : cpu_s;
        if (seconds < 0.005)
            fprintf(terminal->out, "%*s", widths[column], "-");
        else
            fprintf(terminal->out, "%*.*f", widths[column], seconds < 1000 ? 2 : 0, seconds);
    }
    fputc('\n', terminal->out);
}

static void write_thread_time(const struct terminal *terminal, const json_t *report)
{
    const json_t *threads = json_at(report, "threads"), *containers = json_at(report, "containers");
    char name[160];

    terminal_heading(terminal,
                     "Thread-seconds running and waiting (not wall time; idle sleep left out)");
    terminal_wrap(terminal, STYLE_DIM, "  ", "%17s%8s%9s%10s%8s%10s%8s%8s", "", "cpu", "runqueue",
                  "throttled", "disk", "remote_fs", "memory", "blocked");
    write_times(terminal, "all", json_number_at(report, "totals/cpu/time_s"),
                json_at(report, "totals/offcpu"));
    for (size_t i = 0; json_array_size(threads) > 1 && i < json_array_size(threads) && i < MAX_ROWS;
         i++) {
        const json_t *row = json_array_get(threads, i);
        write_times(terminal, json_text_at(row, "name"), json_number_at(row, "cpu_s"), row);
    }
    for (size_t i = 0; i < json_array_size(containers); i++) {
        const json_t *row = json_array_get(containers, i);
        snprintf(name, sizeof(name), "[%s]", json_text_at(row, "role"));
        if (strcmp(name, "[main]") != 0)
            write_times(terminal, name, json_number_at(row, "cpu_s"), row);
    }
}

static void write_rows(const struct terminal *terminal, const char *prefix, const json_t *rows,
                       const char *column)
{
    char text[MAX_ROWS * 192] = "";

    for (size_t i = 0, used = 0; i < json_array_size(rows) && i < MAX_ROWS && used < sizeof(text);
         i++) {
        const json_t *row = json_array_get(rows, i);
        struct formatted amount = format_duration(ns_of(json_number_at(row, column)));
        if (!text_ends_with(column, "_s"))
            snprintf(amount.text, sizeof(amount.text), "%.0f", json_number_at(row, column));
        used +=
            snprintf(text + used, sizeof(text) - used, "%s%s %s", i ? ", " : "",
                     json_text_at(row, json_at(row, "replica") ? "replica" : "name"), amount.text);
    }
    if (text[0])
        terminal_wrap(terminal, STYLE_PLAIN, prefix, "%s", text);
}

static void write_totals(const struct terminal *terminal, const json_t *report)
{
    const json_t *dns = json_at(report, "totals/dns"), *tcp = json_at(report, "totals/tcp");
    const json_t *block = json_at(report, "totals/block"),
                 *process = json_at(report, "totals/process");
    char forks[48] = "";

    if (json_number_at(process, "forks") > 0)
        snprintf(forks, sizeof(forks), ", forked %.0f", json_number_at(process, "forks"));
    terminal_heading(terminal, "Totals");
    if (json_is_number(json_at(dns, "queries")))
        terminal_wrap(terminal, STYLE_PLAIN, "  DNS         ",
                      "queries %.0f, timeouts %.0f, NXDOMAIN %.0f, time %s",
                      json_number_at(dns, "queries"), json_number_at(dns, "timeouts"),
                      json_number_at(dns, "nxdomain"), DURATION_AT(dns, "time_s"));
    if (json_is_number(json_at(tcp, "timeouts")))
        terminal_wrap(
            terminal, STYLE_PLAIN, "  TCP         ", "retransmitted segments %.0f, timeouts %.0f",
            json_number_at(tcp, "retransmitted_segments"), json_number_at(tcp, "timeouts"));
    if (json_number_at(tcp, "connections") + json_number_at(tcp, "refused") > 0)
        terminal_wrap(terminal, STYLE_PLAIN, "              ",
                      "connections opened %.0f, refused %.0f", json_number_at(tcp, "connections"),
                      json_number_at(tcp, "refused"));
    write_rows(terminal, "    to        ", json_at(report, "peers"), "retransmitted_segments");
    if (json_is_number(json_at(block, "reads")))
        terminal_wrap(terminal, STYLE_PLAIN, "  block I/O   ",
                      "reads %.0f (%s), writes %.0f (%s), time %s", json_number_at(block, "reads"),
                      format_bytes((uint64_t)json_number_at(block, "read_bytes")).text,
                      json_number_at(block, "writes"),
                      format_bytes((uint64_t)json_number_at(block, "write_bytes")).text,
                      DURATION_AT(block, "time_s"));
    write_rows(terminal, "    on        ", json_at(report, "disks"), "time_s");
    write_rows(terminal, "  mounts      ", json_at(report, "filesystems"), "wait_s");
    write_rows(terminal, "  neighbours  ", json_at(report, "neighbors"), "wait_s");
    if (json_is_number(json_at(process, "starts")))
        terminal_wrap(terminal, STYLE_PLAIN, "  processes   ",
                      "started %.0f, failed %.0f, OOM-killed %.0f%s",
                      json_number_at(process, "starts"), json_number_at(process, "failures"),
                      json_number_at(process, "oom_kills"), forks);
}

static void write_event(const struct terminal *terminal, const json_t *event, double seconds)
{
    static const char *const details[][2] = {
        {"thread.name", " in "},
        {"runprobe.holder.name", " behind "},
        {"system.filesystem.type", " on "},
        {"system.device", " on "},
        {"dns.question.name", " for "},
        {"network.peer.address", " to "},
    };
    char text[1024] = "", prefix[64];

    for (size_t i = 0, used = 0; i < ARRAY_SIZE(details) && used < sizeof(text); i++) {
        const char *value = json_string_value(json_at(json_at(event, "attributes"), details[i][0]));
        if (value)
            used += snprintf(text + used, sizeof(text) - used, "%s%s", details[i][1], value);
    }
    snprintf(prefix, sizeof(prefix), "  %-12s", format_duration(ns_of(seconds)).text);
    terminal_wrap(terminal, STYLE_PLAIN, prefix, "%s%s",
                  (strchr(json_text_at(event, "name"), '.') ?: "?") + 1, text);
}

void text_write_evidence(const struct terminal *terminal, const json_t *report)
{
    const json_t *events = json_at(report, "worst_events");

    if (json_is_number(json_at(report, "totals/cpu/time_s")))
        write_thread_time(terminal, report);
    write_totals(terminal, report);
    for (size_t i = 0; i < json_array_size(events) && i < MAX_EVENTS; i++) {
        const json_t *event = json_array_get(events, i);
        double seconds = json_number_at(event, "attributes/runprobe.duration_s");
        if (seconds <= 0)
            break;
        if (i == 0)
            terminal_heading(terminal, "Longest single waits");
        write_event(terminal, event, seconds);
    }
}
