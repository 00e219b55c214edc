#include "exporter/model/measures.h"

#include <sys/param.h>

void measures_add_row(struct measures *measures, enum breakdown_kind kind, const char *name,
                      const char *note, const uint64_t values[ROW_COLUMNS])
{
    if (!measures->totals_only)
        breakdown_add(measures->breakdowns, kind, name, note, values);
}

void measures_add_event(struct measures *measures, const struct probe_event *event)
{
    if (!measures->totals_only)
        event_list_add(&measures->events, event);
}

void measures_merge(struct measures *into, const struct measures *from)
{
    for (int i = 0; i < TOTAL_COUNT; i++)
        into->totals[i] += from->totals[i];
    for (size_t i = 0; i < from->histograms.count; i++)
        histograms_add(&into->histograms, &from->histograms.items[i], NULL);
    wall_merge(&into->wall, &from->wall, !into->totals_only);
    if (into->totals_only)
        return;
    for (int i = 0; i < STALL_COUNT; i++)
        into->worst_thread_ns[i] = MAX(into->worst_thread_ns[i], from->worst_thread_ns[i]);
    breakdowns_merge(into->breakdowns, from->breakdowns);
    for (size_t i = 0; i < from->events.count; i++)
        event_list_add(&into->events, from->events.items[i]);
    into->events.left_out += from->events.left_out;
}

bool measures_empty(const struct measures *measures)
{
    for (int i = 0; i < TOTAL_COUNT; i++)
        if (measures->totals[i])
            return false;
    return measures->histograms.count == 0 && measures->events.count == 0 && !measures->wall.ticks;
}

void measures_done(struct measures *measures)
{
    free(measures->histograms.items);
    wall_done(&measures->wall);
    breakdowns_done(measures->breakdowns);
    event_list_done(&measures->events);
    *measures = (struct measures){.totals_only = measures->totals_only};
}
