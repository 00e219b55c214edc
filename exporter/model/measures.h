/* All that was measured of something over some time. Probes add to it, and it merges upward. */
#pragma once

#include "exporter/model/breakdown.h"
#include "exporter/model/histogram.h"
#include "exporter/model/probe_event.h"
#include "exporter/model/wall.h"

/* Starts as {0}. */
struct measures {
    uint64_t totals[TOTAL_COUNT];
    struct histograms histograms;
    struct wall wall;

    bool totals_only; /* nobody will read what follows, so it need not be filled */
    /* For each stall, the most that any one thread has had of it in this window. */
    uint64_t worst_thread_ns[STALL_COUNT];
    struct breakdown breakdowns[BREAKDOWN_KINDS];
    struct event_list events;
};

void measures_add_row(struct measures *measures, enum breakdown_kind kind, const char *name,
                      const char *note, const uint64_t values[ROW_COLUMNS]);
void measures_add_event(struct measures *measures, const struct probe_event *event);
void measures_merge(struct measures *into, const struct measures *from);
bool measures_empty(const struct measures *measures);
/* Leaves it empty, with `totals_only` as it was. */
void measures_done(struct measures *measures);
