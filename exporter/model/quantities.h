/* What is measured, and how it merges and may be shown. Times are nanoseconds here, seconds
 * outside. */
#pragma once

#include "exporter/model/quantity_rows.h"
#include "exporter/model/signal.h"
#include "exporter/model/span.h"

enum reason {
    REASON_RUNQUEUE,
    REASON_THROTTLED,
    REASON_DISK,
    REASON_REMOTE_FS,
    REASON_MEMORY,
    REASON_BLOCKED,
    REASON_SLEEP,
    REASON_COUNT,
    STALL_COUNT = REASON_SLEEP, /* the reasons that a thread did not choose */
};

#define CAUSE_ID(id, name) CAUSE_##id,
enum cause { CAUSE_ROWS(CAUSE_ID) CAUSE_COUNT, CAUSE_NONE = CAUSE_COUNT };
#define WALL_CLASS_ID(id, name) WALL_##id,
enum wall_class { WALL_CLASS_ROWS(WALL_CLASS_ID) WALL_CLASSES };
#define PHASE_ID(id, name) PHASE_##id,
enum phase { PHASE_ROWS(PHASE_ID) PHASES };

extern const char *const reason_names[REASON_COUNT], *const cause_names[CAUSE_COUNT];
extern const char *const wall_class_names[WALL_CLASSES], *const phase_names[PHASES];
/* "waiting for a disk". One more, for a class that is not known, is "". */
extern const char *const wall_class_meanings[WALL_CLASSES + 1];

/* `count` if `name` is not among them. */
int index_of_name(const char *const *names, int count, const char *name);

enum estimate { ESTIMATE_LIKELY, ESTIMATE_LEAST, ESTIMATE_MOST, ESTIMATES };

/* The quantities that add up: the probes' totals, and then what the recorder derives. */
#define TOTAL_ID(id, ...) TOTAL_##id,
enum total {
    TOTAL_ROWS(TOTAL_ID) TOTAL_COUNT,
    TOTAL_LOST = TOTAL_COUNT,                   /* plus a signal */
    TOTAL_STALL = TOTAL_LOST + SIGNAL_COUNT,    /* the least and the most, for each stall */
    TOTAL_WALL = TOTAL_STALL + 2 * STALL_COUNT, /* plus a class */
    TOTAL_PHASE = TOTAL_WALL + WALL_CLASSES,
    TOTAL_WALL_TICKS = TOTAL_PHASE + PHASES,
    TOTAL_COST, /* each estimate, for each cause */
    TOTAL_LOOP_CPU = TOTAL_COST + ESTIMATES * CAUSE_COUNT,
    TOTAL_LOOP_SLEEP,
    TOTAL_WALL_LEAD,
    SUMMED_COUNT,
};

#define TOTAL_STALL_MIN(reason) (TOTAL_STALL + 2 * (reason))
#define TOTAL_STALL_MAX(reason) (TOTAL_STALL_MIN(reason) + 1)
#define TOTAL_COST_OF(cause) (TOTAL_COST + ESTIMATES * (cause))

enum breakdown_kind {
    BREAKDOWN_THREADS,    /* CPU time, then each enum reason */
    BREAKDOWN_CONTAINERS, /* the same; the note is the role */
    BREAKDOWN_NEIGHBORS,
    BREAKDOWN_FILESYSTEMS,
    BREAKDOWN_PEERS,
    BREAKDOWN_DISKS,        /* enum disk_column; the note is the type */
    BREAKDOWNS_AS_THEY_ARE, /* a report has those above by their names, and reshapes the rest */
    BREAKDOWN_GPUS = BREAKDOWNS_AS_THEY_ARE, /* enum gpu_column; the note is the model */
    BREAKDOWN_SYSCALLS,
    BREAKDOWN_SYSCALL_ERRORS, /* "openat ENOENT" */
    BREAKDOWN_ACTS,           /* "ptrace gdb" */
    BREAKDOWN_PROGRAMS,
    BREAKDOWN_REACHED_NAMES,
    BREAKDOWN_REACHED_ADDRESSES,
    BREAKDOWN_PORTS,
    BREAKDOWN_KINDS,
};

enum unit { UNIT_COUNT, UNIT_SECONDS, UNIT_BYTES };

enum merge {
    MERGE_NONE, /* it is only true of one span or event */
    MERGE_NAME, /* the latest stands; it says what the span is, and so is written first */
    MERGE_LATEST,
    MERGE_SUM,     /* `index` is an enum total */
    MERGE_ROWS,    /* `index` is an enum breakdown_kind */
    MERGE_BUCKETS, /* `index` is an enum histogram_kind */
    MERGE_WALL,    /* rows of the wall account, whose fields are withheld one by one */
    MERGE_STANDS,  /* such rows too, but the latest stand */
    MERGE_RANKS,
    MERGE_LOOPS, /* whose frames are withheld as stacks are */
    MERGE_MORE,  /* the totals for which a span had no attribute left */
};

/* One bit each. What has none is never exported. */
enum privacy {
    PRIVACY_OPEN = 1,
    PRIVACY_DNS_NAMES = 2,
    PRIVACY_ADDRESSES = 4,
    PRIVACY_STACKS = 8,
    PRIVACY_PATHS = 16
};

/* The counters that totals feed. */
enum counter {
    COUNTER_NONE,
    COUNTER_CPU,
    COUNTER_WAITS,
    COUNTER_RETRANSMITS,
    COUNTER_WALL,
    COUNTER_ACTS,
    COUNTER_GPU,
    COUNTER_GPU_THROTTLED,
    COUNTER_GPU_ERRORS,
    COUNTERS
};

struct quantity {
    const char *key;
    enum merge merge;
    enum privacy privacy;
    int index;
    enum unit unit;

    /* Of the probes' totals. */
    enum signal_id signal;
    enum counter counter;
    const char *group, *name, *label, *counter_label;
};

/* Those that add up come first, by their enum total. */
extern const struct quantity quantities[];

static inline bool total_is_act(int total)
{
    return total >= TOTAL_ACT_ROOT && total <= TOTAL_ACT_DELETED_EXEC;
}

/* NULL for a key that has no row. */
const struct quantity *quantity_find(const char *key);
/* The key of a breakdown or of a histogram. */
const char *quantity_key(enum merge merge, int index);
/* Of the fact that says why a signal was off. */
const char *not_measured_key(enum signal_id signal);
