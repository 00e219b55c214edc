/* How far a run that has not ended has come. Its latest windows are only in slices. */
#include <sys/param.h>

#include "exporter/report/run_reading.h"

enum { MAX_FOLLOWED_HOMES = 2 };

static int note_window(void *context, const struct span *span)
{
    struct reader *reader = context;
    const struct pod *pod = query_chooses(reader->query, span) ? reader_pod_of(reader, span) : NULL;

    if (pod && span->end_ns >= span->start_ns) {
        reader->windows_heard++;
        reader->last_heard_ns = MAX(reader->last_heard_ns, span->end_ns);
    }
    return 0;
}

/* 1 if one of these slices has a window, 0 if none has, or an error. */
static int hear(struct reader *reader, const struct pod *pod, int64_t first, int64_t last,
                struct error *error)
{
    size_t before = reader->windows_heard, damaged = 0;

    for (int64_t slice = last; slice >= first && reader->windows_heard == before; slice--) {
        int result = reader_read(reader, &pod->home, slice, note_window, &damaged, error);

        if (result < 0 && result != -ENOENT)
            return result;
    }
    return reader->windows_heard > before;
}

/* A live pod is heard at the present. A silent one's last slice is found by halving. */
static int follow(struct reader *reader, const struct pod *pod, struct error *error)
{
    /* Of so many slices in a row, one has a window. */
    int64_t stride = MIN(pod->window_ns / SLICE_NS, SLICES_AN_HOUR) + 1;
    int64_t now = slice_at(clock_wall_ns()), low = slice_at(pod->end_ns);
    int64_t high = MIN(now - 2 * stride, low + LONGEST_SILENCE);
    int result = hear(reader, pod, MAX(now - 2 * stride + 1, low), now, error);

    while (result == 0 && low <= high) {
        int64_t middle = low + (high - low) / 2;
        int heard = hear(reader, pod, middle, middle + stride - 1, error);

        if (heard > 0)
            low = middle + stride;
        else
            high = middle - 1;
        result = MIN(heard, 0);
    }
    return MIN(result, 0);
}

/* Pods that share a home are followed together, from the one that was heard last. */
static const struct pod *next_to_follow(const struct reader *reader, const struct pod *followed)
{
    const struct pod *best = NULL;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        if (!pod->ended && (!followed || !trace_id_equal(&pod->home, &followed->home)) &&
            (!best || pod->end_ns > best->end_ns))
            best = pod;
    return best;
}

int reader_find_last_window(struct reader *reader, struct error *error)
{
    const struct pod *pod = NULL;
    int result = 0;

    for (int i = 0; result == 0 && i < MAX_FOLLOWED_HOMES && (pod = next_to_follow(reader, pod));
         i++)
        result = follow(reader, pod, error);
    return result;
}
