/* What a thread was doing at one tick. */
#pragma once

#include "exporter/model/history.h"

/* Before these, each enum reason. */
enum { STATE_RUNNING = REASON_COUNT, STATE_UNKNOWN, STATE_ABSENT };

enum { MAX_GENERATIONS = 32 };

struct moment {
    struct thread_history *thread;
    int state;
    const struct stretch *stretch;   /* while it is off the CPU */
    const struct sighting *sighting; /* the nearest, or an empty one */
};

struct moment moment_of(struct thread_history *thread, uint64_t tick);

static inline bool is_alive_at(const struct thread_history *thread, uint64_t tick)
{
    return thread && thread->pid && thread->born_ns < tick && tick <= thread->ended_ns;
}

static inline bool is_ready(const struct moment *moment)
{
    return moment->state == STATE_RUNNING || moment->state == REASON_RUNQUEUE;
}

static inline enum phase phase_at(const struct moment *moment)
{
    return moment->sighting->place ? moment->sighting->place->phase : PHASE_OTHER;
}

/* The same for one line of the user's code, in whichever process. 0 outside Python. */
static inline uint32_t line_at(const struct moment *moment)
{
    return moment->sighting->place ? moment->sighting->place->line : 0;
}

static inline bool has_trait(const struct moment *moment, enum trait trait)
{
    return moment->sighting->place && moment->sighting->place->traits & trait;
}

static inline bool is_busy_waiting(const struct moment *moment)
{
    return moment->state == STATE_RUNNING && has_trait(moment, TRAIT_ASKS);
}

/* The first thread of its process, and of its parent's. NULL if that is not in the pod. */
static inline struct thread_history *leader_of(const struct pod_history *pod,
                                               struct thread_history *thread)
{
    return thread->pid == thread->tid ? thread : history_thread(pod, thread->pid);
}

struct thread_history *parent_of(const struct pod_history *pod,
                                 const struct thread_history *thread);
/* Whether `thread` is in the process `pid`, or in one that descends from it and is no rank. */
bool is_in_family(const struct pod_history *pod, const struct thread_history *thread, uint32_t pid);
