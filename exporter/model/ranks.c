#include "exporter/model/ranks.h"

#include <math.h>

#include "exporter/base/clock.h"
#include "exporter/base/json_text.h"

void rank_times_add(struct rank_times *ranks, int rank, enum wall_class class, uint64_t ns)
{
    size_t at = 0;

    while (at < ranks->count && ranks->items[at].rank < rank)
        at++;
    if (at == ranks->count || ranks->items[at].rank != rank) {
        struct rank_time *items = ns && ranks->count < WALL_MAX_RANKS
                                      ? reallocarray(ranks->items, ranks->count + 1, sizeof(*items))
                                      : NULL;
        if (!items)
            return;
        memmove(&items[at + 1], &items[at], (ranks->count++ - at) * sizeof(*items));
        items[at] = (struct rank_time){.rank = rank};
        ranks->items = items;
    }
    ranks->items[at].by[class] += ns;
}

void rank_times_merge(struct rank_times *into, const struct rank_times *from)
{
    for (size_t at = 0; at < from->count; at++)
        for (int i = 0; i < WALL_CLASSES; i++)
            rank_times_add(into, from->items[at].rank, i, from->items[at].by[i]);
}

static double waited_s(const json_t *rank)
{
    return json_number_at(rank, "replica") + json_number_at(rank, "gpu");
}

json_t *rank_times_to_json(const struct rank_times *ranks, size_t max_size)
{
    json_t *list = json_array();

    for (size_t at = 0; at < ranks->count; at++) {
        const uint64_t *by = ranks->items[at].by;
        json_t *rank = json_pack("{si}", "rank", ranks->items[at].rank);

        for (int i = 0; i < WALL_CLASSES; i++)
            if (by[i] >= 5 * NS_PER_MS)
                json_object_set_new(rank, wall_class_names[i],
                                    json_real(round(seconds_of(by[i]) * 100) / 100));
        json_array_append_new(list, rank);
    }
    while (json_dumpb(list, NULL, 0, JSON_COMPACT | JSON_REAL_PRECISION(15)) > max_size) {
        size_t most = 0;

        for (size_t at = 1; at < json_array_size(list); at++)
            if (waited_s(json_array_get(list, at)) >= waited_s(json_array_get(list, most)))
                most = at;
        json_array_remove(list, most);
    }
    return list;
}

void rank_times_add_json(struct rank_times *ranks, const json_t *json)
{
    for (size_t at = 0; at < json_array_size(json); at++) {
        const json_t *rank = json_array_get(json, at);

        for (int i = 0; i < WALL_CLASSES; i++)
            rank_times_add(ranks, (int)fmin(fmax(json_number_at(rank, "rank"), 0), MAX_RANK), i,
                           ns_of(json_number_at(rank, wall_class_names[i])));
    }
}
