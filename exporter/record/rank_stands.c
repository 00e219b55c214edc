#include "exporter/record/rank_stands.h"

#include <signal.h>
#include <sys/param.h>

#include "exporter/record/chain_row.h"

static bool waits_for_ranks(const struct chain *chain)
{
    return chain->class == WALL_REPLICA ||
           (chain->class == WALL_GPU && chain->loop.sighting->place);
}

/* A rank that computes, or whose waits end, may be slow, but it has not stopped. */
void stands_note_tick(const struct scene *scene, const struct chain *chain)
{
    struct habits *habits = &chain->loop.thread->habits;
    const struct moment *waiter = waits_for_ranks(chain) ? &chain->loop : &chain->end;
    bool is_asleep = waiter->state < REASON_COUNT && waiter->state > REASON_THROTTLED;
    uint32_t line = line_at(&chain->loop);

    if (chain->class == WALL_RUNQUEUE || chain->class == WALL_THROTTLED)
        return;
    if (TAKE_OR(habits->standing_line, line) != line || !habits->standing_since_ns)
        habits->standing_since_ns = scene->tick;
    if (chain->class == WALL_IDLE || (!is_asleep && !waits_for_ranks(chain)))
        habits->standing_since_ns = 0;
    else if (is_asleep && !waiter->stretch->is_polling && !waiter->sighting->awaits_gil)
        habits->standing_since_ns = MAX(habits->standing_since_ns, waiter->stretch->start_ns);
}

static void add_stand(const struct scene *scene, struct thread_history *loop, uint64_t ns,
                      struct wall_rows *stands)
{
    struct chain chain = chain_follow(scene, loop);
    struct wall_row row;

    chain_to_row(scene, &chain, ns, &row);
    if (chain.is_stranded)
        row.key.cause = CAUSE_DEADLOCK;
    if (waits_for_ranks(&chain)) {
        struct wall_key whole = row.key;

        row.key = (struct wall_key){whole.class, CAUSE_NONE, whole.phase,
                                    has_trait(&chain.loop, TRAIT_JOINS) ? DETAIL_JOINING : 0,
                                    .rank = whole.rank};
        memcpy(row.key.stack, whole.stack, sizeof(whole.stack));
    }
    for (struct wall_row *same = stands->items; same && same < stands->items + stands->count;
         same++) {
        if (same->key.class == row.key.class && strcmp(same->key.stack, row.key.stack) == 0) {
            same->amounts[AMOUNT_RANKS]++;
            return;
        }
    }
    row.amounts[AMOUNT_RANKS] = 1;
    wall_rows_add(stands, &row);
}

void stands_add(const struct scene *scene, const struct loops *loops, struct wall *wall)
{
    const struct pod_history *pod = scene->pod;
    uint64_t since_ns = 0;

    for (size_t i = 0; i < loops->count; i++) {
        struct habits *habits = &loops->threads[i]->habits;

        /* A loop that waits at all of its ticks may still go round between them. */
        if (loops->threads[i]->loops.count && habits->standing_since_ns)
            habits->standing_since_ns = MAX(habits->standing_since_ns, pod->start_ns);
        since_ns = MAX(since_ns, habits->standing_since_ns ?: pod->end_ns);
    }
    if (!loops->count || pod->end_ns - since_ns < pod->stuck_ns ||
        !(loops->are_ranks || pod->has_replicas || loops->threads[0]->habits.rank))
        return;
    wall_rows_done(&wall->stands);
    for (size_t i = 0; i < loops->count; i++)
        add_stand(scene, loops->threads[i], pod->end_ns - since_ns, &wall->stands);
    wall->stands_end_ns = pod->end_ns + pod->clock_lag_ns;
}

/* Those that are told to stop, or are all killed alike, did not die first. */
void ranks_add_first_end(struct pod_history *pod, struct wall *wall)
{
    const struct thread_history *first = NULL;
    int alike = 0;

    FOR_EACH_THREAD (thread, pod)
        if (thread->habits.rank && thread->habits.is_rank && thread->ended_ns <= pod->end_ns &&
            thread->born_ns > pod->rank_ended_ns && (!first || thread->ended_ns < first->ended_ns))
            first = thread;
    if (!first)
        return;
    pod->rank_ended_ns = first->ended_ns;
    FOR_EACH_THREAD (thread, pod)
        alike +=
            thread->habits.rank && thread->end_signal && thread->end_signal == first->end_signal;
    if (alike < 2 && first->end_signal != SIGTERM && first->end_signal != SIGINT)
        wall->first_end =
            (struct rank_end){first->ended_ns + pod->clock_lag_ns, first->habits.rank - 1,
                              first->exit_code, first->end_signal};
}
