#include "exporter/model/wall.h"

#include <string.h>
#include <sys/param.h>

void wall_add_row(struct wall *wall, const struct wall_row *row)
{
    uint64_t ns = row->amounts[AMOUNT_TIME];

    wall->by[row->key.class] += ns;
    wall->phases[row->key.phase] += ns;
    if (row->key.cause != CAUSE_NONE)
        wall->costs[row->key.cause] += ns;
    wall_rows_add(&wall->rows, row);
}

void wall_merge(struct wall *into, const struct wall *from, bool detail)
{
    for (int i = 0; i < WALL_CLASSES; i++)
        into->by[i] += from->by[i];
    for (int i = 0; i < PHASES; i++)
        into->phases[i] += from->phases[i];
    for (int i = 0; i < CAUSE_COUNT; i++)
        into->costs[i] += from->costs[i];
    if (from->loop_name[0] && (!into->loop_name[0] || from->loop_cpu_ns >= into->loop_cpu_ns / 8))
        memcpy(into->loop_name, from->loop_name, sizeof(into->loop_name));
    into->ticks += from->ticks;
    into->loop_cpu_ns += from->loop_cpu_ns;
    into->loop_sleep_ns += from->loop_sleep_ns;
    into->saw_python |= from->saw_python;
    into->python_minor = from->python_minor ?: into->python_minor;
    into->most_threads = MAX(into->most_threads, from->most_threads);
    if (!detail)
        return;
    python_loops_merge(&into->loops, &from->loops);
    wall_rows_merge(&into->rows, &from->rows);
    rank_times_merge(&into->ranks, &from->ranks);
    into->compared_ns += from->compared_ns;
    into->lead_ns += from->lead_ns;
    if (from->first_end.time_ns > into->first_end.time_ns)
        into->first_end = from->first_end;
    if (from->stands_end_ns > into->stands_end_ns) {
        wall_rows_done(&into->stands);
        wall_rows_merge(&into->stands, &from->stands);
        into->stands_end_ns = from->stands_end_ns;
    }
}

void wall_done(struct wall *wall)
{
    wall_rows_done(&wall->rows);
    python_loops_done(&wall->loops);
    wall_rows_done(&wall->stands);
    free(wall->ranks.items);
    *wall = (struct wall){0};
}
