#include "exporter/model/breakdown.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"

#define THREAD_COLUMNS                                                                             \
    {                                                                                              \
        "cpu_s", "runqueue_s", "throttled_s", "disk_s", "remote_fs_s", "memory_s", "blocked_s",    \
            "sleep_s"                                                                              \
    }

#define COUNTS                                                                                     \
    {                                                                                              \
        NULL, NULL, {"count"}, 1, .span_rows = BREAKDOWN_MAX_ROWS                                  \
    }

const struct breakdown_info breakdown_infos[BREAKDOWN_KINDS] = {
    [BREAKDOWN_THREADS] = {"threads", NULL, THREAD_COLUMNS, .ranked_columns = 1 + STALL_COUNT},
    [BREAKDOWN_CONTAINERS] = {"containers", "role", THREAD_COLUMNS,
                              .ranked_columns = 1 + STALL_COUNT},
    [BREAKDOWN_NEIGHBORS] = {"neighbors", "kind", {"wait_s"}, .ranked_columns = 1},
    [BREAKDOWN_FILESYSTEMS] = {"filesystems", NULL, {"wait_s"}, .ranked_columns = 1},
    [BREAKDOWN_PEERS] = {"peers", NULL, {"retransmitted_segments"}, .ranked_columns = 1},
    [BREAKDOWN_DISKS] = {"disks",
                         "type",
                         {"time_s", "queue_s", "reads", "writes", "flushes", "read_bytes",
                          "write_bytes"},
                         .ranked_columns = 1},
    [BREAKDOWN_GPUS] = {"gpus",
                        "model",
                        {"time_s", "slowed_s", "busy_s", "idle_s", "power_capped_s", "thermal_s",
                         "hardware_s", "memory_peak_bytes"},
                        .ranked_columns = 2,
                        .peak_columns = 1U << GPU_MEMORY_PEAK,
                        .span_rows = 16},
    [BREAKDOWN_SYSCALLS] =
        {NULL, NULL, {"calls", "errors", "time_s"}, 1, .span_rows = BREAKDOWN_MAX_ROWS},
    [BREAKDOWN_SYSCALL_ERRORS] = COUNTS,
    [BREAKDOWN_ACTS] = COUNTS,
    [BREAKDOWN_PROGRAMS] = COUNTS,
    [BREAKDOWN_REACHED_NAMES] = COUNTS,
    [BREAKDOWN_REACHED_ADDRESSES] = COUNTS,
    [BREAKDOWN_PORTS] = COUNTS,
};

static void add_values(struct row *row, enum breakdown_kind kind,
                       const uint64_t values[ROW_COLUMNS])
{
    for (int i = 0; i < ROW_COLUMNS; i++)
        row->values[i] = breakdown_infos[kind].peak_columns >> i & 1
                             ? MAX(row->values[i], values[i])
                             : row->values[i] + values[i];
}

static uint64_t weight_of(const struct row *row, const struct breakdown_info *info)
{
    uint64_t weight = 1;

    for (int i = 0; i < info->ranked_columns; i++)
        weight += row->values[i];
    return strcmp(row->name, BREAKDOWN_REST) == 0 ? 0 : weight;
}

static int heavier_first(const void *a, const void *b, void *info)
{
    uint64_t left = weight_of(a, info), right = weight_of(b, info);

    if (left != right)
        return left < right ? 1 : -1;
    return strcmp(((const struct row *)a)->name, ((const struct row *)b)->name);
}

void breakdown_rank(struct breakdown *breakdowns, enum breakdown_kind kind, size_t max_rows)
{
    struct breakdown *table = &breakdowns[kind];
    struct row rest = {.name = BREAKDOWN_REST};

    if (table->count > 1)
        qsort_r(table->rows, table->count, sizeof(rest), heavier_first,
                (void *)&breakdown_infos[kind]);
    if (table->count <= max_rows)
        return;
    while (table->count >= max_rows)
        add_values(&rest, kind, table->rows[--table->count].values);
    table->rows[table->count++] = rest;
}

static struct row *find_row(const struct breakdown *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->rows[i].name, name) == 0)
            return &table->rows[i];
    return NULL;
}

void breakdown_add(struct breakdown *breakdowns, enum breakdown_kind kind, const char *name,
                   const char *note, const uint64_t values[ROW_COLUMNS])
{
    struct breakdown *table = &breakdowns[kind];
    struct row added = {0};

    TEXT_COPY(added.name, name);
    TEXT_COPY(added.note, note);
    if (table->count == BREAKDOWN_MAX_ROWS && !find_row(table, added.name))
        breakdown_rank(breakdowns, kind, BREAKDOWN_MAX_ROWS / 2);
    struct row *row = find_row(table, added.name);
    if (!row) {
        struct row *rows = reallocarray(table->rows, table->count + 1, sizeof(added));
        if (!rows)
            return;
        table->rows = rows;
        row = &rows[table->count++];
        *row = added;
    }
    add_values(row, kind, values);
}

void breakdowns_merge(struct breakdown *into, const struct breakdown *from)
{
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++) {
        for (size_t i = 0; i < from[kind].count; i++) {
            const struct row *row = &from[kind].rows[i];
            breakdown_add(into, kind, row->name, row->note, row->values);
        }
    }
}

void breakdowns_done(struct breakdown *breakdowns)
{
    for (int kind = 0; kind < BREAKDOWN_KINDS; kind++) {
        free(breakdowns[kind].rows);
        breakdowns[kind] = (struct breakdown){0};
    }
}

static bool key_is_time(const char *key)
{
    return text_ends_with(key, "_s");
}

json_t *json_of_total(const char *key, uint64_t value)
{
    return key_is_time(key) ? json_real(seconds_of(value)) : json_integer((json_int_t)value);
}

json_t *breakdown_to_json(const struct breakdown *breakdowns, enum breakdown_kind kind)
{
    const struct breakdown_info *info = &breakdown_infos[kind];
    json_t *rows = json_array();

    for (size_t i = 0; i < breakdowns[kind].count; i++) {
        const struct row *row = &breakdowns[kind].rows[i];
        json_t *object = json_pack("{ss}", "name", row->name);

        if (info->note_key && row->note[0])
            json_object_set_new(object, info->note_key, json_string(row->note));
        for (int column = 0; column < ROW_COLUMNS; column++)
            if (info->columns[column] && row->values[column])
                json_object_set_new(object, info->columns[column],
                                    json_of_total(info->columns[column], row->values[column]));
        json_array_append_new(rows, object);
    }
    return rows;
}

static uint64_t total_of_json(const char *key, const json_t *value)
{
    if (key_is_time(key))
        return ns_of(json_number_value(value));
    return json_integer_value(value) > 0 ? json_integer_value(value) : 0;
}

void breakdown_add_json(struct breakdown *breakdowns, enum breakdown_kind kind, const json_t *rows)
{
    const struct breakdown_info *info = &breakdown_infos[kind];

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const json_t *note = info->note_key ? json_object_get(row, info->note_key) : NULL;
        uint64_t values[ROW_COLUMNS] = {0};

        for (int column = 0; column < ROW_COLUMNS && info->columns[column]; column++)
            values[column] =
                total_of_json(info->columns[column], json_object_get(row, info->columns[column]));
        breakdown_add(breakdowns, kind, json_string_value(json_object_get(row, "name")),
                      json_string_value(note), values);
    }
}
