/* The report's tables, each described by its columns. */
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/render/html_page.h"
#include "exporter/report/facts.h"

enum { MAX_ROWS = 256, MAX_OPEN_ROWS = 16, MAX_COLUMNS = 16 };

struct column {
    const char *heading, *path;
    enum show_as unit;
};

struct table {
    const char *key, *title, *note;
    bool omits_zeros; /* otherwise a missing number was not measured */
    struct column columns[MAX_COLUMNS];
};

#define THREAD_NOTE "Summed over threads, so not wall time. Sleep is a thread's own choice."
/* clang-format off */
#define WAIT_COLUMNS(prefix) \
    {"CPU queue", prefix "runqueue_s", SHOW_SECONDS}, \
    {"CPU limit", prefix "throttled_s", SHOW_SECONDS}, \
    {"Disk", prefix "disk_s", SHOW_SECONDS}, \
    {"Remote FS", prefix "remote_fs_s", SHOW_SECONDS}, \
    {"Memory", prefix "memory_s", SHOW_SECONDS}, \
    {"Blocked", prefix "blocked_s", SHOW_SECONDS}
#define THREAD_COLUMNS \
    {"Running", "cpu_s", SHOW_SECONDS}, WAIT_COLUMNS(""), {"Sleep", "sleep_s", SHOW_SECONDS}

static const struct table tables[] = {
    {"replicas", "Replicas side by side",
     "Lost and Held others are wall time. Running and the waits are summed over threads.", false,
     {{"Replica", "name", SHOW_TEXT}, {"Node", "node", SHOW_TEXT},
      {"Lost", "lost_s", SHOW_SECONDS}, {"Held others", "straggler_s", SHOW_SECONDS},
      {"Cores allowed", "limits/cpu_cores", SHOW_CORES},
      {"Running", "totals/cpu/time_s", SHOW_SECONDS}, WAIT_COLUMNS("totals/offcpu/"),
      {"DNS", "totals/dns/wait_s", SHOW_SECONDS},
      {"Resent segments", "totals/tcp/retransmitted_segments", SHOW_COUNT},
      {"End", "end_reason", SHOW_TEXT}}},
    {"gpus", "GPUs", "A GPU that waits for its peers in NCCL counts as busy.", false,
     {{"GPU", "uuid", SHOW_TEXT}, {"Model", "model", SHOW_TEXT}, {"Replica", "replica", SHOW_TEXT},
      {"In use", "time_s", SHOW_SECONDS}, {"Busy", "busy", SHOW_SHARE},
      {"Peak memory", "memory_peak_bytes", SHOW_BYTES}, {"Too hot", "thermal_s", SHOW_SECONDS},
      {"Braked", "hardware_s", SHOW_SECONDS}, {"At its power cap", "power_capped_s", SHOW_SECONDS}}},
    {"stages", "Stages", "Those with one number ran at the same time.", false,
     {{"Stage", "number", SHOW_COUNT}, {"Name", "name", SHOW_TEXT}, {"Started", "start", SHOW_TIME},
      {"Time", "duration_s", SHOW_SECONDS}, {"Pods", "replicas", SHOW_COUNT},
      {"Lost", "lost_s", SHOW_SECONDS}, {"End", "end_reason", SHOW_TEXT}}},
    {"attempts", "Attempts", NULL, false,
     {{"Attempt", "number", SHOW_COUNT}, {"Started", "start", SHOW_TIME},
      {"Time", "duration_s", SHOW_SECONDS}, {"Replicas", "replicas", SHOW_COUNT},
      {"Scheduling", "scheduling_s", SHOW_SECONDS}, {"Start-up", "startup_s", SHOW_SECONDS},
      {"End", "end_reason", SHOW_TEXT}}},
    {"threads", "Threads by name", THREAD_NOTE, true,
     {{"Thread", "name", SHOW_TEXT}, THREAD_COLUMNS}},
    {"containers", "Containers", THREAD_NOTE, true,
     {{"Container", "name", SHOW_TEXT}, {"Role", "role", SHOW_TEXT}, THREAD_COLUMNS}},
    {"syscalls", "System calls", NULL, true,
     {{"Call", "name", SHOW_TEXT}, {"Calls", "calls", SHOW_COUNT}, {"Errors", "errors", SHOW_COUNT},
      {"Time", "time_s", SHOW_SECONDS}}},
    {"neighbors", "Neighbours", "Who held a CPU while this run's threads waited for it.", true,
     {{"Neighbour", "name", SHOW_TEXT}, {"Kind", "kind", SHOW_TEXT},
      {"Waited behind it", "wait_s", SHOW_SECONDS}}},
    {"peers", "Network peers", NULL, true,
     {{"Peer", "name", SHOW_TEXT}, {"Replica", "replica", SHOW_TEXT},
      {"Resent segments", "retransmitted_segments", SHOW_COUNT}}},
    {"filesystems", "Remote file systems", NULL, true,
     {{"Type", "name", SHOW_TEXT}, {"Waited for it", "wait_s", SHOW_SECONDS}}},
    {"disks", "Disks", NULL, true,
     {{"Disk", "name", SHOW_TEXT}, {"Type", "type", SHOW_TEXT},
      {"I/O time", "time_s", SHOW_SECONDS}, {"Queued", "queue_s", SHOW_SECONDS},
      {"Reads", "reads", SHOW_COUNT}, {"Read", "read_bytes", SHOW_BYTES},
      {"Writes", "writes", SHOW_COUNT}, {"Written", "write_bytes", SHOW_BYTES},
      {"Flushes", "flushes", SHOW_COUNT}}},
};
/* clang-format on */

static bool is_numeric(const struct column *column)
{
    return column->unit != SHOW_TEXT && column->unit != SHOW_TIME;
}

/* A column of zeros or of nothing is left out. One that was not measured stays, and says so. */
static bool is_shown(const struct column *column, const json_t *rows)
{
    const json_t *row;

    EACH (row, rows)
        if (json_text_at(row, column->path)[0] || json_number_at(row, column->path) > 0 ||
            (strncmp(column->path, "totals/", 7) == 0 && json_is_null(json_at(row, column->path))))
            return true;
    return false;
}

static void write_cell(const struct table *table, const struct column *column, const json_t *row,
                       FILE *out)
{
    double number = json_number_at(row, column->path), time = time_at(row, column->path);

    if (column->unit == SHOW_TIME)
        html(out, "<td>%s</td>", time > 0 ? format_clock(ns_of(time)).text : "");
    else if (column->unit == SHOW_TEXT)
        html(out, "<td>%s</td>", json_text_at(row, column->path));
    else if (!json_is_number(json_at(row, column->path)) && !table->omits_zeros)
        html(out, "<td class=\"n faint\" title=\"Not measured\">n/a</td>");
    else
        html(out, "<td class=\"n%s\">%s</td>", number > 0 ? "" : " faint",
             html_amount(number, column->unit).text);
}

static void write_rows(const json_t *report, const struct table *table, FILE *out)
{
    const json_t *rows = json_at(report, table->key), *row;
    const struct column *shown[MAX_COLUMNS];
    size_t count = 0;

    for (const struct column *column = table->columns; column->path; column++)
        if (is_shown(column, rows))
            shown[count++] = column;
    html(out, "<div class=\"scroll\"><table><thead><tr>");
    for (size_t i = 0; i < count; i++)
        html(out, "<th class=\"%s\">%s</th>", is_numeric(shown[i]) ? "n" : "", shown[i]->heading);
    html(out, "</tr></thead><tbody>\n");
    EACH (row, rows) {
        bool straggler = table == tables && report_marks_straggler(report, row);
        if (row_at >= MAX_ROWS && !straggler)
            continue;
        html(out, "<tr class=\"%s\">", straggler ? "straggler" : "");
        for (size_t i = 0; i < count; i++)
            write_cell(table, shown[i], row, out);
        html(out, "</tr>\n");
    }
    html(out, "</tbody></table></div>");
}

static void write_table(const json_t *report, const struct table *table, FILE *out)
{
    size_t count = json_array_size(json_at(report, table->key));

    if (count == 0)
        return;
    html(out, "<section id=\"%s\"><h2>%s</h2>", table->key, table->title);
    if (table->note)
        html(out, "<p class=\"note\">%s</p>", table->note);
    if (count > MAX_OPEN_ROWS)
        html(out, "<details><summary>Show %zu of %zu rows</summary>",
             count < MAX_ROWS ? count : MAX_ROWS, count);
    write_rows(report, table, out);
    if (count > MAX_OPEN_ROWS)
        html(out, "</details>");
    html(out, "</section>\n");
}

static void write_totals(const json_t *totals, FILE *out)
{
    static const struct column facts[] = {
        {"CPU time", "cpu/time_s", SHOW_SECONDS},
        {"DNS queries", "dns/queries", SHOW_COUNT},
        {"DNS timeouts", "dns/timeouts", SHOW_COUNT},
        {"NXDOMAIN", "dns/nxdomain", SHOW_COUNT},
        {"Resent segments", "tcp/retransmitted_segments", SHOW_COUNT},
        {"Read from disk", "block/read_bytes", SHOW_BYTES},
        {"Written to disk", "block/write_bytes", SHOW_BYTES},
        {"Processes", "process/starts", SHOW_COUNT},
        {"OOM kills", "process/oom_kills", SHOW_COUNT},
    };

    html(out, "<section id=\"totals\"><h2>Totals</h2><dl class=\"facts\">");
    for (const struct column *fact = facts; fact < facts + ARRAY_SIZE(facts); fact++)
        html(out, "<div><dt>%s</dt><dd>%s</dd></div>", fact->heading,
             json_is_number(json_at(totals, fact->path))
                 ? html_amount(json_number_at(totals, fact->path), fact->unit).text
                 : "not measured");
    html(out, "</dl></section>\n");
}

void html_tables(const json_t *report, FILE *out)
{
    html(out, "<div class=\"tables\">");
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        write_table(report, &tables[i], out);
    html(out, "</div>");
    if (json_is_object(json_at(report, "totals")))
        write_totals(json_at(report, "totals"), out);
}
