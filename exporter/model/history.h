/*
 * What each thread of a pod did around the ticks of one period. The probe writes it, and the wall
 * account follows chains through it. Times are by the scheduler's clock.
 */
#pragma once

#include <uthash.h>

#include "bpf/rank_variables.h"
#include "exporter/model/breakdown.h"
#include "exporter/model/steps.h"

/* What well-known functions on a stack say, beside its phase. */
enum trait {
    TRAIT_THREAD = 1, /* started by Python's threading module */
    TRAIT_SERVES = 2,
    TRAIT_COLLECTIVE = 4,
    TRAIT_POOL = 8, /* it waits for tasks that it handed out */
    TRAIT_EVENT_LOOP = 16,
    TRAIT_HANDOVER = 32, /* it packs or unpacks what passes between processes */
    TRAIT_TRAINS = 64,
    TRAIT_ASKS = 128,  /* whether a result is ready, as a busy wait does */
    TRAIT_JOINS = 256, /* it waits for the other ranks to start */
    TRAIT_AWAITS_THREAD = 512,
};

/* A Python stack. Shared, and freed with its last user. */
struct place {
    unsigned users;
    enum phase phase;
    enum trait traits;
    uint32_t line; /* a hash of the user's own innermost frame, also where names are withheld */
    uint8_t minor_version;
    char purpose[24]; /* the function that the thread was started for */
    char stack[];
};

enum library_kind { LIBRARY_OTHER, LIBRARY_GPU, LIBRARY_SPIN, LIBRARY_COLLECTIVE };

/* Where a thread was seen. */
struct sighting {
    uint64_t time_ns;
    struct place *place; /* NULL outside Python */
    const char *call;    /* "" in user code */
    bool collects_garbage, awaits_gil;
    uint8_t library_kind;
    char library[29];
};

enum awaited {
    AWAITS_OTHER,
    AWAITS_TIME,
    AWAITS_FUTEX,
    AWAITS_CHILD,
    AWAITS_LOCK,
    AWAITS_PIPE, /* or anything else that another process writes to */
    AWAITS_DEVICE,
    AWAITS_CLIENT,
    AWAITS_PEER,
};

enum waker {
    WAKER_UNSEEN,
    WAKER_TIMER,
    WAKER_INTERRUPT,
    WAKER_SIGNAL, /* it was not what the thread waited for */
    WAKER_POD,
    WAKER_REPLICA,
    WAKER_OUTSIDE,
};

enum holder_kind { HELD_BY_NOBODY, HELD_BY_RUN, HELD_BY_OTHERS };

struct connection {
    char peer[56], name[96];
    bool is_lookup, is_new, is_connecting, was_up, is_sending;
    bool uses_nagle, delayed_its_ack;
    uint32_t resent;  /* segments, since the last wait on it that was seen */
    float reordered;  /* the share of its segments that came out of order */
    uint64_t sent_ns; /* when it last sent data */
    uint64_t round_trip_ns;
};

/* Time off the CPU: asleep for `reason` until `woke_ns`, then throttled, then queued. */
struct stretch {
    uint64_t start_ns, woke_ns, unthrottled_ns, end_ns;
    uint64_t until_ns; /* when the last of its retries woke */
    uint64_t cpu_ns;   /* the thread's, so far */
    struct sighting sighting;
    struct connection *connection; /* with AWAITS_PEER */
    uint32_t waker_tid, signature;
    uint8_t reason, awaited, waker, holder;
    bool is_open;
    bool is_open_ended; /* it is open, or was retried until one that is */
    bool is_cut_off;    /* the same, of one that a signal ended */
    bool is_guessed;    /* its waker is that of the last such wait */
    bool is_polling;    /* one of several sleeps with next to no work between them */
};

enum { REMEMBERED_WAKERS = 7 };

/* What the wall account has learnt of a thread. Those of a process are its first thread's. */
struct habits {
    uint64_t cpu_of_family_ns;             /* with that of its threads and descendants */
    uint64_t delivered_ns;                 /* when the process first ended another's wait */
    uint64_t lost_worker_ns;               /* when a child was last killed */
    char lost_worker[48];                  /* which, and how */
    uint32_t children_ended, elders_ended; /* the latter: the parent's count at its birth */
    uint64_t first_child_ended_ns;
    uint64_t led_ns; /* when it was last seen to wait for a pool, a loader or a GPU */
    uint32_t woke_parent, woken_by_parent;
    struct last_waker {
        uint32_t signature, tid;
        uint8_t kind;
    } last_wakers[REMEMBERED_WAKERS]; /* by signature */
    bool is_known, is_python_thread, is_python;
    uint8_t python_minor;
    uint64_t stranded_since_ns; /* as a loop; 0 while something works for it */
    uint32_t last_sleep_signature;
    uint64_t last_sleep_ns, last_sleep_cpu_ns;

    /* As a loop: ticks in which it waited for workers, and in which it worked between such waits.
     */
    float ticks_as_launcher, ticks_as_loop, waited, worked, turns;
    uint32_t wait_run, work_run;
    bool hands_out;
    uint32_t compiles;
    bool was_compiling;

    int rank;       /* from 1; 0 for a pod's only loop, unless its launcher gave it one */
    bool has_peers; /* it has been one of several loops */
    bool is_rank;   /* by its launcher's word, or by the next */
    bool uses_collectives;
    uint32_t standing_line;
    uint64_t standing_since_ns; /* 0 while it moves */
};

struct thread_history {
    uint32_t tid, pid, parent; /* `pid` is 0 until the thread's slot has been read */
    uint64_t cgroup;
    bool in_main_container;
    bool has_gaps; /* samples were lost, so a tick with no stretch is unknown */
    int end_signal, exit_code;
    uint32_t
        rank_variables[RANK_VARIABLES]; /* of a process's first thread; from 1, or 0 if unset */
    uint16_t cpus;                      /* that it may use */
    char name[17], purpose[24];
    uint64_t born_ns, ended_ns; /* UINT64_MAX while it lives */
    uint64_t cpu_ns, parent_cpu_at_birth_ns;
    uint64_t times[ROW_COLUMNS]; /* in the period, exactly: CPU time, then each reason */
    struct stretch *stretches;   /* in order, as are the next */
    struct sighting *sightings;  /* while it ran */
    size_t stretch_count, sighting_count;
    struct python_loops loops; /* not yet counted: it may turn out to have been the loop */
    struct habits habits;
    UT_hash_handle hh; /* by `tid` */
};

struct pod_history {
    struct thread_history *threads;
    bool has_replicas;
    const uint64_t *ticks;
    size_t tick_count;
    uint64_t start_ns, end_ns;
    uint64_t stuck_ns;
    uint64_t rank_ended_ns; /* when the first of its latest set of ranks did */
    uint64_t clock_lag_ns;  /* of the scheduler's clock, behind the monotonic one */
    size_t most_threads;
    double idle_cpus;    /* on the node, on average */
    uint64_t busiest_ns; /* the most CPU time that a loop's family has had */
};

static inline struct thread_history *history_thread(const struct pod_history *pod, uint32_t tid)
{
    struct thread_history *thread = NULL;

    HASH_FIND(hh, pod->threads, &tid, sizeof(tid), thread);
    return thread;
}

#define FOR_EACH_THREAD(thread, pod)                                                               \
    for (struct thread_history * (thread) = (pod)->threads; thread; (thread) = (thread)->hh.next)

static inline struct place *place_share(struct place *place)
{
    if (place)
        place->users++;
    return place;
}

static inline void place_drop(struct place *place)
{
    if (place && --place->users == 0)
        free(place);
}

/* Its name and its part in the run: "python3 (worker)". A pod's only loop has just its name. */
void history_label(const struct thread_history *thread, char *label, size_t size);
/* Each takes over what its argument holds, and drops that without memory. */
void history_add_stretch(struct thread_history *thread, const struct stretch *stretch);
void history_add_sighting(struct thread_history *thread, const struct sighting *sighting);
/* Forgets what was over by `end_ns`, and open stretches, but for the last sighting. */
void history_forget(struct thread_history *thread, uint64_t end_ns);
void history_done(struct thread_history *thread);
