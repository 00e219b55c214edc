#include "exporter/record/moment.h"

#include "exporter/base/clock.h"

/* A thread that runs for moments at a time is seldom seen at it. */
#define STALE_NS (4 * NS_PER_S)

static const struct stretch *stretch_at(const struct thread_history *thread, uint64_t tick)
{
    size_t low = 0, high = thread->stretch_count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (thread->stretches[middle].end_ns < tick)
            low = middle + 1;
        else
            high = middle;
    }
    return low < thread->stretch_count && thread->stretches[low].start_ns < tick
               ? &thread->stretches[low]
               : NULL;
}

static const struct sighting *nearest_sighting(const struct thread_history *thread, uint64_t tick)
{
    static const struct sighting none = {.call = ""};
    const struct sighting *sightings = thread->sightings;
    size_t low = 0, high = thread->sighting_count;

    if (!high)
        return &none;
    while (low + 1 < high) {
        size_t middle = (low + high) / 2;
        if ((sightings[middle - 1].time_ns + sightings[middle].time_ns) / 2 < tick)
            low = middle;
        else
            high = middle;
    }
    return llabs((int64_t)(sightings[low].time_ns - tick)) < (int64_t)STALE_NS ? &sightings[low]
                                                                               : &none;
}

struct moment moment_of(struct thread_history *thread, uint64_t tick)
{
    bool is_alive = is_alive_at(thread, tick);
    const struct stretch *stretch = is_alive ? stretch_at(thread, tick) : NULL;
    bool slept = stretch && stretch->woke_ns > stretch->start_ns;
    struct moment moment = {thread, STATE_ABSENT, stretch,
                            slept ? &stretch->sighting : nearest_sighting(thread, tick)};

    if (stretch)
        moment.state = tick <= stretch->woke_ns          ? stretch->reason
                       : tick <= stretch->unthrottled_ns ? REASON_THROTTLED
                                                         : REASON_RUNQUEUE;
    else if (is_alive)
        moment.state = thread->has_gaps ? STATE_UNKNOWN : STATE_RUNNING;
    return moment;
}

struct thread_history *parent_of(const struct pod_history *pod, const struct thread_history *thread)
{
    struct thread_history *parent = history_thread(pod, thread->parent);

    return parent && parent->pid && parent->pid != thread->pid ? parent : NULL;
}

bool is_in_family(const struct pod_history *pod, const struct thread_history *thread, uint32_t pid)
{
    for (int generation = 0; thread && generation < MAX_GENERATIONS; generation++) {
        if (thread->pid == pid)
            return true;
        const struct thread_history *leader = history_thread(pod, thread->pid);
        thread = leader && leader->habits.has_peers ? NULL : parent_of(pod, thread);
    }
    return false;
}
