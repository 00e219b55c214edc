#include "exporter/record/loops.h"

#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/record/habits.h"

#define ESTABLISHED_NS (500 * NS_PER_MS)

/* A launcher uses less than this part of its child's CPU time, and a rank more of the busiest's. */
enum { LAUNCHER_FRACTION = 4, RELAY_FRACTION = 100, RANK_FRACTION = 4, TALKATIVE = 2 };
/* A thread drives its process with this many times the CPU time of each other Python thread. */
enum { DRIVER_TIMES = 10, LEAST_DRIVER_PERCENT = 2 };

struct process {
    struct thread_history *leader, *parent;
    struct thread_history *driver; /* a thread that the leader started for the loop, or NULL */
    uint64_t runner_up_ns;
    struct process *parent_process;
    bool is_launched;
    uint32_t child_variables[RANK_VARIABLES];
    unsigned varies_among_children;                 /* a bit for each variable */
    bool is_candidate, has_stood_aside, is_of_rank; /* at the tick in hand */
};

static int older_first(const void *left, const void *right)
{
    const struct thread_history *a = ((const struct process *)left)->leader;
    const struct thread_history *b = ((const struct process *)right)->leader;

    return COMPARE(a->born_ns, b->born_ns) ?: COMPARE(a->tid, b->tid);
}

static struct process *process_of(const struct processes *processes, struct thread_history *leader)
{
    return leader ? bsearch(&(struct process){.leader = leader}, processes->items, processes->count,
                            sizeof(struct process), older_first)
                  : NULL;
}

static void note_busiest(struct process *process, struct thread_history *thread)
{
    if (!process->driver || thread->cpu_ns > process->driver->cpu_ns)
        thread = TAKE_OR(process->driver, thread);
    process->runner_up_ns = MAX(process->runner_up_ns, thread ? thread->cpu_ns : 0);
}

/* A leader that threads keep waking, or that keeps working, is fed by them. */
static bool is_driven(const struct pod_history *pod, const struct process *process)
{
    const struct thread_history *leader = process->leader, *driver = process->driver;
    uint64_t age_ns = MIN(driver->ended_ns, pod->end_ns) - driver->born_ns;
    uint64_t ended_ns = MIN(driver->ended_ns, pod->end_ns), first_cpu_ns = 0, last_cpu_ns = 0;
    size_t wakings = 0;

    for (const struct stretch *stretch = leader->stretches;
         stretch && stretch < leader->stretches + leader->stretch_count; stretch++) {
        if (stretch->end_ns <= driver->born_ns || stretch->start_ns >= ended_ns)
            continue;
        wakings +=
            stretch->waker == WAKER_POD && !stretch->is_guessed && !stretch->sighting.awaits_gil;
        first_cpu_ns = first_cpu_ns ?: stretch->cpu_ns;
        last_cpu_ns = stretch->cpu_ns;
    }
    return wakings <= TALKATIVE && 100 * driver->cpu_ns >= LEAST_DRIVER_PERCENT * age_ns &&
           driver->cpu_ns >= DRIVER_TIMES * process->runner_up_ns &&
           driver->times[0] >= DRIVER_TIMES * (last_cpu_ns - first_cpu_ns);
}

static void find_drivers(const struct pod_history *pod, const struct processes *processes)
{
    FOR_EACH_THREAD (thread, pod) {
        struct process *process = thread->habits.is_python_thread && thread->tid != thread->pid
                                      ? process_of(processes, leader_of(pod, thread))
                                      : NULL;
        if (!process)
            continue;
        note_busiest(process, thread);
        process->leader->habits.uses_collectives |= thread->habits.uses_collectives;
    }
    for (size_t i = 0; i < processes->count; i++) {
        struct process *process = &processes->items[i];
        const struct habits *from = &process->leader->habits;

        if (!process->driver || !is_driven(pod, process)) {
            process->driver = NULL;
            continue;
        }
        struct habits *to = &process->driver->habits;
        to->cpu_of_family_ns = from->cpu_of_family_ns;
        to->children_ended = from->children_ended;
        to->lost_worker_ns = from->lost_worker_ns;
        memcpy(to->lost_worker, from->lost_worker, sizeof(to->lost_worker));
    }
}

/* The leader, unless that only waits for its driver to end. */
static struct thread_history *thread_in_charge(const struct process *process, uint64_t tick)
{
    if (!is_alive_at(process->driver, tick))
        return process->leader;
    struct moment moment = moment_of(process->leader, tick);
    bool stands_by = moment.state == REASON_SLEEP && moment.stretch->awaited == AWAITS_FUTEX &&
                     phase_at(&moment) == PHASE_OTHER && !moment.sighting->awaits_gil &&
                     moment.sighting->library_kind != LIBRARY_GPU &&
                     !has_trait(&moment, TRAIT_POOL | TRAIT_SERVES);
    return stands_by ? process->driver : process->leader;
}

/*
 * A child that its parent keeps waking is a worker. One that keeps waking its parent is too, unless
 * the parent does next to nothing, as when it passes on a log.
 */
static bool was_launched(const struct process *process)
{
    const struct thread_history *child = process->leader, *parent = process->parent;
    const struct thread_history *driver =
        process->parent_process ? process->parent_process->driver : NULL;
    const struct habits *habits = &child->habits;
    uint64_t parent_ns = parent->cpu_ns - MIN(child->parent_cpu_at_birth_ns, parent->cpu_ns) +
                         (driver ? driver->cpu_ns : 0);

    return parent->habits.led_ns < child->born_ns && habits->woken_by_parent < TALKATIVE &&
           parent_ns * (habits->woke_parent < TALKATIVE ? LAUNCHER_FRACTION : RELAY_FRACTION) <
               habits->cpu_of_family_ns;
}

static void compare_with_siblings(const struct process *child)
{
    struct process *parent = child->parent_process;

    for (int i = 0; parent && i < RANK_VARIABLES; i++) {
        uint32_t value = child->leader->rank_variables[i];

        parent->child_variables[i] = parent->child_variables[i] ?: value;
        if (value && value != parent->child_variables[i])
            parent->varies_among_children |= 1U << i;
    }
}

/* Workers inherit their rank's variables, so only one that differs among siblings makes a rank. */
static void find_rank(const struct process *process)
{
    const struct process *parent = process->parent_process;
    struct habits *habits = &process->leader->habits;

    habits->is_rank |= habits->uses_collectives;
    for (int i = 0; parent && !parent->leader->habits.uses_collectives && i < RANK_VARIABLES; i++)
        habits->is_rank |=
            parent->varies_among_children >> i & 1 && process->leader->rank_variables[i];
}

bool processes_list(const struct pod_history *pod, struct processes *processes)
{
    struct process *items = processes->items = calloc(HASH_COUNT(pod->threads) + 1, sizeof(*items));

    if (!items)
        return false;
    FOR_EACH_THREAD (thread, pod)
        if (thread->tid == thread->pid && thread->in_main_container)
            items[processes->count++] = (struct process){thread, .parent = parent_of(pod, thread)};
    qsort(items, processes->count, sizeof(*items), older_first);
    find_drivers(pod, processes);
    for (struct process *process = items; process < items + processes->count; process++) {
        if (!process->parent)
            continue;
        process->parent_process = process_of(processes, process->parent);
        process->is_launched = was_launched(process);
        compare_with_siblings(process);
    }
    for (size_t i = 0; i < processes->count; i++)
        find_rank(&items[i]);
    return true;
}

void processes_done(struct processes *processes)
{
    free(processes->items);
}

/* A child that has only just started may yet turn out to be a worker, as those before it did. */
static bool stands_aside(const struct process *child, uint64_t tick)
{
    struct moment moment = moment_of(child->parent, tick);
    bool is_asleep = moment.state == REASON_SLEEP;

    if (is_asleep && phase_at(&moment) != PHASE_OTHER)
        return false;
    return child->leader->habits.cpu_of_family_ns >= ESTABLISHED_NS ||
           (is_asleep && moment.stretch->awaited == AWAITS_CHILD &&
            !loop_is_fed(&child->parent->habits, false));
}

/* Parents come before their children, so one pass finds who is left when launchers stand aside. */
static void mark_candidates(struct processes *processes, uint64_t tick)
{
    struct process *end = processes->items + processes->count;

    for (struct process *process = processes->items; process < end; process++) {
        struct process *parent = process->parent_process;

        process->has_stood_aside = false;
        process->is_candidate = is_alive_at(process->leader, tick);
        bool is_rank = process->is_of_rank = process->leader->habits.is_rank;
        if (!process->is_candidate || !parent || !is_alive_at(parent->leader, tick))
            continue;
        process->is_of_rank |= parent->is_of_rank;
        if (parent->leader->habits.uses_collectives) { /* a rank, even if it started the others */
            process->is_candidate = is_rank;
            continue;
        }
        process->is_candidate =
            is_rank ||
            (process->is_launched &&
             (parent->has_stood_aside || (parent->is_candidate && stands_aside(process, tick))));
        if (process->is_candidate) {
            parent->is_candidate = false;
            parent->has_stood_aside = true;
        }
    }
}

struct loops loops_at(struct processes *processes, uint64_t tick)
{
    const struct process *end = processes->items + processes->count;
    struct loops loops = {0};
    uint64_t most_ns = 0;

    mark_candidates(processes, tick);
    for (const struct process *process = processes->items; process < end; process++)
        loops.are_ranks |= process->is_candidate && process->is_of_rank;
    for (struct process *process = processes->items; process < end; process++) {
        process->is_candidate &= process->is_of_rank || !loops.are_ranks;
        if (process->is_candidate)
            most_ns = MAX(most_ns, process->leader->habits.cpu_of_family_ns);
    }
    for (const struct process *process = processes->items; process < end; process++) {
        const struct habits *habits = &process->leader->habits;

        if (process->is_candidate && loops.count < WALL_MAX_RANKS &&
            (habits->is_rank || RANK_FRACTION * habits->cpu_of_family_ns >= most_ns))
            loops.threads[loops.count++] = thread_in_charge(process, tick);
    }
    return loops;
}

size_t children_at(const struct processes *processes, uint32_t pid, uint64_t tick,
                   struct thread_history **ret_youngest)
{
    size_t count = 0;

    *ret_youngest = NULL;
    for (size_t i = 0; i < processes->count; i++) {
        struct thread_history *child = processes->items[i].leader;
        if (child->parent == pid && is_alive_at(child, tick)) {
            *ret_youngest = child;
            count++;
        }
    }
    return count;
}
