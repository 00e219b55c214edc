#include "exporter/record/loops.h"

#include <sys/param.h>

#include "exporter/base/clock.h"

#define ESTABLISHED_NS (500 * NS_PER_MS)

/* A launcher uses less than this part of its child's CPU time, and a rank more of the busiest's. */
enum { LAUNCHER_FRACTION = 4, RELAY_FRACTION = 100, RANK_FRACTION = 4, TALKATIVE = 2 };

struct process {
    struct thread_history *leader, *parent;
    struct process *parent_process;
    bool is_launched;
    bool is_candidate, has_stood_aside; /* at the tick in hand */
};

static int older_first(const void *left, const void *right)
{
    const struct thread_history *a = ((const struct process *)left)->leader;
    const struct thread_history *b = ((const struct process *)right)->leader;

    return COMPARE(a->born_ns, b->born_ns) ?: COMPARE(a->tid, b->tid);
}

/*
 * A child that its parent keeps waking is a worker. One that keeps waking its parent is too, unless
 * the parent does next to nothing, as when it passes on a log.
 */
static bool was_launched(const struct thread_history *child, const struct thread_history *parent)
{
    const struct habits *habits = &child->habits;
    uint64_t parent_ns = parent->cpu_ns - MIN(child->parent_cpu_at_birth_ns, parent->cpu_ns);

    return parent->habits.used_workers_ns < child->born_ns && habits->woken_by_parent < TALKATIVE &&
           parent_ns * (habits->woke_parent < TALKATIVE ? LAUNCHER_FRACTION : RELAY_FRACTION) <
               habits->cpu_of_family_ns;
}

bool processes_list(const struct pod_history *pod, struct processes *processes)
{
    struct process *items = processes->items = calloc(HASH_COUNT(pod->threads), sizeof(*items));

    if (!items)
        return false;
    FOR_EACH_THREAD(thread, pod)
    if (thread->tid == thread->pid && thread->in_main_container)
        items[processes->count++] = (struct process){thread, .parent = parent_of(pod, thread)};
    qsort(items, processes->count, sizeof(*items), older_first);
    for (struct process *process = items; process < items + processes->count; process++) {
        if (!process->parent)
            continue;
        process->parent_process = bsearch(&(struct process){.leader = process->parent}, items,
                                          processes->count, sizeof(*items), older_first);
        process->is_launched = was_launched(process->leader, process->parent);
    }
    return true;
}

void processes_done(struct processes *processes)
{
    free(processes->items);
}

/* A child that has only just started may yet turn out to be a worker. */
static bool stands_aside(const struct process *child, uint64_t tick)
{
    struct moment moment = moment_of(child->parent, tick);
    bool is_asleep = moment.state == REASON_SLEEP;

    if (is_asleep && phase_at(&moment) != PHASE_OTHER)
        return false;
    return child->leader->habits.cpu_of_family_ns >= ESTABLISHED_NS ||
           (is_asleep && moment.stretch->awaited == AWAITS_CHILD);
}

/* Parents come before their children, so one pass finds who is left when launchers stand aside. */
static void mark_candidates(struct processes *processes, uint64_t tick)
{
    struct process *end = processes->items + processes->count;

    for (struct process *process = processes->items; process < end; process++) {
        struct process *parent = process->parent_process;

        process->has_stood_aside = false;
        process->is_candidate = is_alive_at(process->leader, tick);
        if (!process->is_candidate || !parent || !is_alive_at(parent->leader, tick))
            continue;
        process->is_candidate =
            process->is_launched &&
            (parent->has_stood_aside || (parent->is_candidate && stands_aside(process, tick)));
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
        if (process->is_candidate)
            most_ns = MAX(most_ns, process->leader->habits.cpu_of_family_ns);
    for (const struct process *process = processes->items; process < end; process++)
        if (process->is_candidate && loops.count < WALL_MAX_RANKS &&
            RANK_FRACTION * process->leader->habits.cpu_of_family_ns >= most_ns)
            loops.threads[loops.count++] = process->leader;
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
