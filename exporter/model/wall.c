#include "exporter/model/wall.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"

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
}

void wall_done(struct wall *wall)
{
    wall_rows_done(&wall->rows);
    python_loops_done(&wall->loops);
    free(wall->ranks.by);
    *wall = (struct wall){0};
}

void rank_times_add(struct rank_times *ranks, size_t rank, enum wall_class class, uint64_t ns)
{
    if (!ns || rank >= WALL_MAX_RANKS)
        return;
    ranks->by = ranks->by ?: calloc(WALL_MAX_RANKS, sizeof(*ranks->by));
    if (ranks->by)
        ranks->by[rank][class] += ns;
}

void rank_times_merge(struct rank_times *into, const struct rank_times *from)
{
    for (size_t rank = 0; from->by && rank < WALL_MAX_RANKS; rank++)
        for (int i = 0; i < WALL_CLASSES; i++)
            rank_times_add(into, rank, i, from->by[rank][i]);
}

json_t *rank_times_to_json(const struct rank_times *ranks)
{
    json_t *list = json_array();

    for (size_t rank = 0; ranks->by && rank < WALL_MAX_RANKS; rank++) {
        json_t *by = json_object();

        for (int i = 0; i < WALL_CLASSES; i++)
            if (ranks->by[rank][i] >= NS_PER_MS)
                json_object_set_new(by, wall_class_names[i],
                                    json_real(round(seconds_of(ranks->by[rank][i]) * 1e3) / 1e3));
        json_array_append_new(list, by);
    }
    for (size_t count = json_array_size(list);
         count-- > 0 && json_object_size(json_array_get(list, count)) == 0;)
        json_array_remove(list, count);
    return list;
}

void rank_times_add_json(struct rank_times *ranks, const json_t *json)
{
    for (size_t rank = 0; rank < json_array_size(json) && rank < WALL_MAX_RANKS; rank++)
        for (int i = 0; i < WALL_CLASSES; i++)
            rank_times_add(ranks, rank, i,
                           ns_of(json_number_at(json_array_get(json, rank), wall_class_names[i])));
}
