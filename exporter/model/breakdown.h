/* Totals by name: threads, neighbours, peers, disks. Past a cap the least rows fold into one. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "exporter/model/quantities.h"

enum disk_column {
    DISK_TIME,
    DISK_QUEUE,
    DISK_READS,
    DISK_WRITES,
    DISK_FLUSHES,
    DISK_READ_BYTES,
    DISK_WRITE_BYTES
};

enum gpu_column {
    GPU_TIME,
    GPU_SLOWED, /* what its lower clock cost, if all of its work goes by the clock */
    GPU_BUSY,
    GPU_IDLE,
    GPU_POWER_CAPPED,
    GPU_HOT,
    GPU_BRAKED,
    GPU_MEMORY_PEAK,
};

enum { ROW_COLUMNS = 1 + REASON_COUNT, BREAKDOWN_MAX_ROWS = 64 };

#define BREAKDOWN_REST "(other)"

struct row {
    char name[128];
    char note[48];
    uint64_t values[ROW_COLUMNS];
};

struct breakdown {
    struct row *rows;
    size_t count;
};

struct breakdown_info {
    const char *name; /* its key in a report, if it is there as it is */
    const char *note_key;
    const char *columns[ROW_COLUMNS];
    int ranked_columns;    /* rows rank by the sum of this many first columns */
    unsigned peak_columns; /* a bit for each that keeps its largest value, and is not summed */
    size_t span_rows;      /* 0 for the usual number */
};

extern const struct breakdown_info breakdown_infos[BREAKDOWN_KINDS];

/* `breakdowns` is an array of BREAKDOWN_KINDS. `name` is cleaned; `note` may be NULL. */
void breakdown_add(struct breakdown *breakdowns, enum breakdown_kind kind, const char *name,
                   const char *note, const uint64_t values[ROW_COLUMNS]);
/* Sorts worst first, and folds what is past `max_rows`. */
void breakdown_rank(struct breakdown *breakdowns, enum breakdown_kind kind, size_t max_rows);
void breakdowns_merge(struct breakdown *into, const struct breakdown *from);
void breakdowns_done(struct breakdown *breakdowns);

/* An array of objects. Zeros are left out. */
json_t *breakdown_to_json(const struct breakdown *breakdowns, enum breakdown_kind kind);
void breakdown_add_json(struct breakdown *breakdowns, enum breakdown_kind kind, const json_t *rows);

/* Seconds if `key` ends in _s, or else a count. */
json_t *json_of_total(const char *key, uint64_t value);
