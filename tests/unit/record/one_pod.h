/* A ledger with one pod, whose name, end and clocks the test sets. */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/record/ledger.h"

#define BOOT_WALL_NS (UINT64_C(1800000000) * NS_PER_S)

struct one_pod {
    struct pod_identity pod;
    bool named;
    uint64_t emptied_ns;
    struct resource_limits limits;
    struct instant now;
    uint64_t lost[SIGNAL_COUNT];
    struct series_table *series;
    struct ledger *ledger;
};

static inline const struct pod_identity *one_pod_find(void *context, const char *uid)
{
    const struct one_pod *one = context;

    return one->named && strcmp(uid, one->pod.uid) == 0 ? &one->pod : NULL;
}

static inline uint64_t one_pod_emptied_ns(void *context, uint64_t cgroup)
{
    (void)cgroup;
    return ((const struct one_pod *)context)->emptied_ns;
}

static inline void one_pod_limits(void *context, uint64_t cgroup, struct resource_limits *limits)
{
    (void)cgroup;
    *limits = ((const struct one_pod *)context)->limits;
}

static inline void one_pod_open(struct one_pod *one, typeof(((struct ledger_options){0}).emit) emit,
                                void *context)
{
    *one = (struct one_pod){
        .pod = {.uid = "uid",
                .name = "pod",
                .namespace = "team",
                .workload_class = "training",
                .run = {"0123456789abcdef0123456789abcdef", .index = -1},
                .exit_code = -1},
        .named = true,
        .now = {NS_PER_S, BOOT_WALL_NS + NS_PER_S},
    };
    if (series_table_new(5000, &one->series) < 0 ||
        ledger_new(&(struct ledger_options){{one_pod_find, one_pod_emptied_ns, one_pod_limits, one},
                                            one->series,
                                            emit,
                                            context,
                                            .max_pods = 1,
                                            .label_patience_ns = 120 * NS_PER_S},
                   one->now, &one->ledger) < 0)
        abort();
}

static inline struct measures *one_pod_inbox(struct one_pod *one)
{
    return ledger_inbox(one->ledger, &(struct owner){"uid", "main", 1, 2, 0});
}

static inline void one_pod_step(struct one_pod *one, uint64_t after_ns, enum ledger_step step)
{
    one->now = (struct instant){one->now.monotonic_ns + after_ns, one->now.wall_ns + after_ns};
    ledger_step(one->ledger, step, one->lost, one->now);
}

static inline void one_pod_done(struct one_pod *one)
{
    ledger_free(one->ledger);
    series_table_free(one->series);
}
