#include "exporter/model/history.h"

static bool make_room(void *array, size_t count, size_t size)
{
    void **items = array;
    /* Its capacity is the next power of two. */
    void *grown = count & (count - 1) ? *items : reallocarray(*items, count ? 2 * count : 1, size);

    if (grown)
        *items = grown;
    return grown;
}

static void stretch_done(const struct stretch *stretch)
{
    place_drop(stretch->sighting.place);
    free(stretch->connection);
}

void history_add_stretch(struct thread_history *thread, const struct stretch *stretch)
{
    if (make_room(&thread->stretches, thread->stretch_count, sizeof(*stretch))) {
        thread->stretches[thread->stretch_count++] = *stretch;
    } else {
        stretch_done(stretch);
        thread->has_gaps = true;
    }
}

void history_add_sighting(struct thread_history *thread, const struct sighting *sighting)
{
    if (make_room(&thread->sightings, thread->sighting_count, sizeof(*sighting)))
        thread->sightings[thread->sighting_count++] = *sighting;
    else
        place_drop(sighting->place);
}

void history_forget(struct thread_history *thread, uint64_t end_ns)
{
    struct stretch *stretches = TAKE(thread->stretches);
    struct sighting *sightings = TAKE(thread->sightings);
    size_t stretch_count = TAKE_OR(thread->stretch_count, 0);
    size_t sighting_count = TAKE_OR(thread->sighting_count, 0);

    for (size_t i = 0; i < stretch_count; i++) {
        if (stretches[i].end_ns > end_ns && !stretches[i].is_open)
            history_add_stretch(thread, &stretches[i]);
        else
            stretch_done(&stretches[i]);
    }
    for (size_t i = 0; i < sighting_count; i++) {
        if (i + 1 == sighting_count && end_ns < UINT64_MAX)
            history_add_sighting(thread, &sightings[i]);
        else
            place_drop(sightings[i].place);
    }
    free(stretches);
    free(sightings);
}

void history_done(struct thread_history *thread)
{
    history_forget(thread, UINT64_MAX);
    python_loops_done(&thread->loops);
}

void history_label(const struct thread_history *thread, char *label, size_t size)
{
    const struct habits *habits = &thread->habits;
    const char *part = thread->tid == thread->pid                       ? "worker"
                       : habits->is_python_thread && thread->purpose[0] ? thread->purpose
                                                                        : "thread";

    if (habits->has_peers && habits->rank)
        snprintf(label, size, "%s (rank %d)", thread->name, habits->rank - 1);
    else if (habits->ticks_as_loop > habits->ticks_as_launcher)
        snprintf(label, size, "%s", thread->name);
    else
        snprintf(label, size, "%s (%s)", thread->name,
                 habits->ticks_as_launcher > 0 ? "launcher" : part);
}
