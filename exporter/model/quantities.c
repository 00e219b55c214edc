#include "exporter/model/quantities.h"

#include <pthread.h>
#include <string.h>

#include "exporter/model/histogram.h"

const char *const reason_names[REASON_COUNT] = {
    "runqueue", "throttled", "disk", "remote_fs", "memory", "blocked", "sleep",
};

const char *const cause_names[CAUSE_COUNT] = {CAUSE_ROWS(NAME_OF_ROW)};
const char *const wall_class_names[WALL_CLASSES] = {WALL_CLASS_ROWS(NAME_OF_ROW)};
const char *const phase_names[PHASES] = {PHASE_ROWS(NAME_OF_ROW)};

const char *const wall_class_meanings[WALL_CLASSES + 1] = {
    [WALL_COMPUTE] = "its own code, or a library's threads",
    [WALL_GPU] = "waiting for the GPU",
    [WALL_SPIN] = "spinning for other threads",
    [WALL_KERNEL] = "system calls and page faults",
    [WALL_GC] = "Python's garbage collector",
    [WALL_WORKER] = "waiting while its workers compute",
    [WALL_GIL] = "waiting for Python's lock",
    [WALL_REPLICA] = "waiting for other ranks",
    [WALL_NETWORK] = "waiting for a network peer",
    [WALL_DNS] = "looking up names",
    [WALL_TIMER] = "asleep, with nothing working for it",
    [WALL_OUTSIDE] = "waiting for a process outside the run",
    [WALL_RUNQUEUE] = "waiting for a CPU",
    [WALL_THROTTLED] = "stopped by its CPU limit",
    [WALL_DISK] = "waiting for a disk",
    [WALL_REMOTE_FS] = "waiting for a network or FUSE mount",
    [WALL_MEMORY] = "waiting for memory",
    [WALL_BLOCKED] = "a kernel lock or a driver",
    [WALL_IDLE] = "waiting for requests, or not running",
    [WALL_UNEXPLAINED] = "nothing that was seen",
    [WALL_CLASSES] = "",
};

int index_of_name(const char *const *names, int count, const char *name)
{
    int index = 0;

    while (index < count && strcmp(names[index], name) != 0)
        index++;
    return index;
}

/* clang-format off */
#define SUMMED(at, key, unit, ...) \
    [at] = {"runprobe." key, MERGE_SUM, PRIVACY_OPEN, at, UNIT_##unit, __VA_ARGS__},
#define COUNTED(id, label) .counter = COUNTER_##id, .counter_label = (label)
#define TOTAL(id, of, in, as, unit, words, metric) \
    SUMMED(TOTAL_##id, in "." as, unit, SIGNAL_##of, .group = (in), .name = (as), \
           .label = (words), metric)
#define LOST(id, name) SUMMED(TOTAL_LOST + SIGNAL_##id, "lost." name, COUNT, .label = NULL)
#define TIME(at, key) SUMMED(at, key, SECONDS, .label = NULL)
#define STALL(id, name) \
    TIME(TOTAL_STALL_MIN(REASON_##id), "stall." name "_min_s") \
    TIME(TOTAL_STALL_MAX(REASON_##id), "stall." name "_max_s")
#define COST(id, name) \
    TIME(TOTAL_COST_OF(CAUSE_##id) + ESTIMATE_LIKELY, "cost." name "_s") \
    TIME(TOTAL_COST_OF(CAUSE_##id) + ESTIMATE_LEAST, "cost." name "_min_s") \
    TIME(TOTAL_COST_OF(CAUSE_##id) + ESTIMATE_MOST, "cost." name "_max_s")
#define CLASS(id, name) TIME(TOTAL_WALL + WALL_##id, "wall." name "_s")
#define PHASE(id, name) TIME(TOTAL_PHASE + PHASE_##id, "phase." name "_s")
#define ROW(key, merge, class) {key, MERGE_##merge, .privacy = PRIVACY_##class},
#define NOT_MEASURED(id, name) ROW("runprobe.not_measured." name, LATEST, OPEN)
#define SYMPTOM(id, name) ROW("runprobe.symptom." name, NONE, OPEN)
#define ROWS(id, name, class) {"runprobe." name, MERGE_ROWS, PRIVACY_##class, .index = BREAKDOWN_##id},
#define BUCKETS(id, name) \
    {"runprobe.histogram." name, MERGE_BUCKETS, PRIVACY_OPEN, .index = HISTOGRAM_##id},

const struct quantity quantities[] = {
    TOTAL_ROWS(TOTAL)
    SIGNAL_ROWS(LOST)
    STALL(RUNQUEUE, "runqueue") STALL(THROTTLED, "throttled") STALL(DISK, "disk")
    STALL(REMOTE_FS, "remote_fs") STALL(MEMORY, "memory") STALL(BLOCKED, "blocked")
    WALL_CLASS_ROWS(CLASS) PHASE_ROWS(PHASE)
    SUMMED(TOTAL_WALL_TICKS, "wall.ticks", COUNT, .label = NULL)
    CAUSE_ROWS(COST)
    TIME(TOTAL_LOOP_CPU, "loop.cpu_s") TIME(TOTAL_LOOP_SLEEP, "loop.sleep_s")
    TIME(TOTAL_WALL_LEAD, "wall.lead_s")

    SIGNAL_ROWS(NOT_MEASURED)
    ROWS(THREADS, "threads", OPEN) ROWS(CONTAINERS, "containers", OPEN)
    ROWS(NEIGHBORS, "neighbors", OPEN) ROWS(FILESYSTEMS, "filesystems", OPEN)
    ROWS(PEERS, "peers", ADDRESSES) ROWS(DISKS, "disks", OPEN) ROWS(GPUS, "gpus", OPEN)
    ROWS(SYSCALLS, "syscalls.calls", OPEN) ROWS(SYSCALL_ERRORS, "syscalls.errors", OPEN)
    ROWS(ACTS, "activity.notable", OPEN) ROWS(PROGRAMS, "activity.programs", OPEN)
    ROWS(REACHED_NAMES, "activity.names", DNS_NAMES) ROWS(PORTS, "activity.ports", OPEN)
    ROWS(REACHED_ADDRESSES, "activity.addresses", ADDRESSES)
    HISTOGRAM_ROWS(BUCKETS)
    CAUSE_ROWS(SYMPTOM)
    OTHER_ROWS(ROW)
};
/* clang-format on */

static const struct quantity *by_key[ARRAY_SIZE(quantities)];

static int compare_keys(const void *left, const void *right)
{
    const struct quantity *const *a = left, *const *b = right;

    return strcmp((*a)->key, (*b)->key);
}

static void sort_by_key(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(by_key); i++)
        by_key[i] = &quantities[i];
    qsort(by_key, ARRAY_SIZE(by_key), sizeof(void *), compare_keys);
}

const struct quantity *quantity_find(const char *key)
{
    static pthread_once_t sorted = PTHREAD_ONCE_INIT;
    const struct quantity *wanted = &(struct quantity){.key = key}, **found;

    pthread_once(&sorted, sort_by_key);
    found = bsearch(&wanted, by_key, ARRAY_SIZE(by_key), sizeof(void *), compare_keys);
    return found ? *found : NULL;
}

const char *quantity_key(enum merge merge, int index)
{
    const struct quantity *row = &quantities[SUMMED_COUNT];

    while (row->merge != merge || row->index != index)
        row++;
    return row->key;
}

const char *not_measured_key(enum signal_id signal)
{
    return quantities[SUMMED_COUNT + signal].key;
}
