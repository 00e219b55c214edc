#include "exporter/model/histogram.h"

#include <string.h>

enum { MAX_HISTOGRAMS = 16 * HISTOGRAM_KINDS };

static int compare(const struct histogram *a, const struct histogram *b)
{
    return (int)a->kind - (int)b->kind ?: strcmp(a->label, b->label);
}

/* They are kept sorted, so that the order in which spans came does not show. */
void histograms_add(struct histograms *histograms, const struct histogram *added,
                    struct arena *arena)
{
    struct histogram *items = histograms->items;
    size_t at = 0, count = histograms->count;

    while (at < count && compare(&items[at], added) < 0)
        at++;
    if (at == count || compare(&items[at], added) != 0) {
        if (count == MAX_HISTOGRAMS || !(items = reallocarray(items, count + 1, sizeof(*items))))
            return;
        memmove(&items[at + 1], &items[at], (count - at) * sizeof(*items));
        items[at] = (struct histogram){added->kind, .label = arena ? arena_text(arena, added->label)
                                                                   : added->label};
        *histograms = (struct histograms){items, count + 1};
    }
    items[at].sum_ns += added->sum_ns;
    items[at].amount += added->amount;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        items[at].buckets[i] += added->buckets[i];
}

static json_t *buckets_to_json(const uint64_t *buckets, bool packed)
{
    int first = 0, end = HISTOGRAM_BUCKETS;

    while (packed && end > 0 && !buckets[end - 1])
        end--;
    while (packed && first < end && !buckets[first])
        first++;
    json_t *counts = packed ? json_pack("[i]", first) : json_array();
    for (int i = first; i < end; i++)
        json_array_append_new(counts, json_integer((json_int_t)buckets[i]));
    return counts;
}

json_t *histograms_to_json(const struct histograms *histograms, enum histogram_kind kind,
                           bool packed)
{
    json_t *labels = json_object();

    for (size_t i = 0; i < histograms->count; i++)
        if (histograms->items[i].kind == kind)
            json_object_set_new(labels, histograms->items[i].label,
                                buckets_to_json(histograms->items[i].buckets, packed));
    return labels;
}

void histograms_add_packed(struct histograms *histograms, enum histogram_kind kind, json_t *labels,
                           struct arena *arena)
{
    struct histogram added = {.kind = kind};
    json_t *counts;

    json_object_foreach (labels, added.label, counts) {
        size_t first = json_integer_value(json_array_get(counts, 0));

        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            added.buckets[i] =
                i < first ? 0 : json_integer_value(json_array_get(counts, 1 + i - first));
        histograms_add(histograms, &added, arena);
    }
}
