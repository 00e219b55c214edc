#include "exporter/record/wall_account.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/record/chain_row.h"
#include "exporter/record/habits.h"
#include "exporter/record/rank_comparison.h"
#include "exporter/record/rank_numbers.h"
#include "exporter/record/rank_stands.h"

/* What is known of a loop's turns fades over about this many ticks. */
#define REMEMBERED_TICKS 2000.0F
/* A new loop can pass for a worker for this long, and keeps its steps meanwhile. */
#define TIME_TO_BE_RECOGNISED_NS (3 * NS_PER_S)

struct period {
    struct scene scene;
    struct processes processes;
    struct chain *chains; /* one for each tick; with no thread where the pod had no loop */
    bool *is_compared;    /* for each tick too */
    struct rank_comparison ranks;
    double tick_ns;
};

static void period_done(struct period *period)
{
    free(period->scene.stirring);
    free(period->chains);
    free(period->is_compared);
    comparison_done(&period->ranks);
    processes_done(&period->processes);
}

static bool sleeps_throughout(const struct pod_history *pod, const struct thread_history *thread)
{
    const struct stretch *only = thread->stretch_count == 1 ? thread->stretches : NULL;

    return only && only->start_ns <= pod->start_ns && only->is_open &&
           only->reason == REASON_SLEEP && only->awaited != AWAITS_CLIENT &&
           thread->tid != thread->pid;
}

static bool period_open(struct period *period, const struct pod_history *pod)
{
    struct scene *scene = &period->scene;

    *scene = (struct scene){pod, &period->processes,
                            .stirring = calloc(HASH_COUNT(pod->threads) + 1, sizeof(void *))};
    period->chains = calloc(pod->tick_count, sizeof(*period->chains));
    period->is_compared = calloc(pod->tick_count, sizeof(bool));
    period->tick_ns = (double)(pod->end_ns - pod->start_ns) / (double)pod->tick_count;
    if (!scene->stirring || !period->chains || !period->is_compared ||
        !processes_list(pod, &period->processes))
        return false;
    FOR_EACH_THREAD (thread, pod) {
        scene->busy_cpus += (double)thread->times[0] / (double)(pod->end_ns - pod->start_ns);
        if (thread->pid && !sleeps_throughout(pod, thread))
            scene->stirring[scene->stirring_count++] = thread;
    }
    return true;
}

static void compare_ranks(struct period *period, struct wall *wall)
{
    struct scene *scene = &period->scene;
    struct chain chains[WALL_MAX_RANKS];
    struct loops loops = {0};

    for (size_t i = 0; i < scene->pod->tick_count; i++) {
        struct loops before = loops;

        loops = loops_at(&period->processes, scene->tick = scene->pod->ticks[i]);
        if (memcmp(loops.threads, before.threads, sizeof(loops.threads)) != 0)
            loops_number(scene->pod, &loops);
        if (loops.count < 2 && !loops.are_ranks && !scene->pod->has_replicas &&
            !(loops.count && loops.threads[0]->habits.rank))
            continue;
        for (size_t at = 0; at < loops.count; at++) {
            const struct habits *habits = &loops.threads[at]->habits;

            chains[at] = chain_follow(scene, loops.threads[at]);
            stands_note_tick(scene, &chains[at]);
            if (habits->has_peers)
                rank_times_add(&wall->ranks, habits->rank - 1, chains[at].class,
                               (uint64_t)period->tick_ns);
        }
        period->is_compared[i] =
            loops.count > 1 && comparison_add_tick(&period->ranks, &loops, chains);
    }
    stands_add(scene, &loops, wall);
}

/* The pod's account is that of the rank that waits least, since the others wait for it. */
static void follow_chains(struct period *period)
{
    struct scene *scene = &period->scene;

    for (size_t i = 0; i < scene->pod->tick_count; i++) {
        struct loops loops = loops_at(&period->processes, scene->tick = scene->pod->ticks[i]);
        struct thread_history *latest = comparison_latest(&period->ranks, &loops);

        if (latest)
            period->chains[i] = chain_follow(scene, latest);
    }
}

/* Work counts once another wait follows it, and for no more than the wait before it. */
static void count_turn(struct habits *habits, const struct chain *chain)
{
    bool waits = (chain->loop.state == REASON_SLEEP || is_busy_waiting(&chain->loop)) &&
                 chain->via_worker && !chain->via_gil;
    bool works = chain->loop.state == STATE_RUNNING || chain->class == WALL_GPU ||
                 chain->class == WALL_COMPUTE;

    habits->work_run += works && !waits && habits->wait_run;
    if (!waits)
        return;
    if (habits->work_run) {
        habits->worked += (float)MIN(habits->work_run, habits->wait_run);
        habits->work_run = habits->wait_run = 0;
        habits->turns++;
    }
    habits->wait_run++;
    habits->waited++;
}

/* True if a loop has turned out to hand out its work, or no longer to. */
static bool learn_turns(const struct period *period)
{
    const struct pod_history *pod = period->scene.pod;
    float kept = expf(-(float)pod->tick_count / REMEMBERED_TICKS);
    bool changed = false;

    FOR_EACH_THREAD (thread, pod) {
        thread->habits.waited *= kept;
        thread->habits.worked *= kept;
        thread->habits.turns *= kept;
        thread->habits.ticks_as_loop *= kept;
        thread->habits.ticks_as_launcher *= kept;
    }
    for (const struct chain *chain = period->chains; chain < period->chains + pod->tick_count;
         chain++) {
        if (!chain->loop.thread)
            continue;
        chain->loop.thread->habits.ticks_as_loop++;
        struct thread_history *leader = leader_of(pod, chain->loop.thread);
        struct thread_history *launcher =
            leader == chain->loop.thread ? parent_of(pod, leader) : leader;
        if (launcher)
            launcher->habits.ticks_as_launcher++;
        count_turn(&chain->loop.thread->habits, chain);
    }
    FOR_EACH_THREAD (thread, pod) {
        struct habits *habits = &thread->habits;
        bool hands_out = habits->waited > habits->ticks_as_loop / 10 && !loop_is_fed(habits, false);
        changed |= TAKE_OR(habits->hands_out, hands_out) != hands_out;
    }
    return changed;
}

static int column_of(const struct moment *moment)
{
    return moment->state < REASON_COUNT ? 1 + moment->state : 0;
}

/*
 * The time that a tick stands for, by the loop's own state. The time in each state is known
 * exactly, so ticks only split it, unless the thread was the loop for just a part of its time.
 */
static void weigh_states(const struct period *period, const struct thread_history *loop,
                         double weights[ROW_COLUMNS])
{
    const struct pod_history *pod = period->scene.pod;
    double counts[ROW_COLUMNS] = {0}, all_ns = 0, counted_ns = 0;
    bool is_exact = !loop->has_gaps;

    for (size_t i = 0; i < pod->tick_count; i++) {
        if (period->chains[i].loop.thread == loop)
            counts[column_of(&period->chains[i].loop)]++;
        else
            is_exact &= !is_alive_at(loop, pod->ticks[i]);
    }
    for (int i = 0; i < ROW_COLUMNS; i++) {
        all_ns += (double)loop->times[i];
        counted_ns += counts[i] > 0 ? (double)loop->times[i] : 0;
    }
    for (int i = 0; i < ROW_COLUMNS; i++)
        weights[i] = is_exact && counted_ns > 0 && counts[i] > 0
                         ? (double)loop->times[i] * all_ns / counted_ns / counts[i]
                         : period->tick_ns;
}

static void add_rows(struct period *period, struct pod_history *pod, struct wall *wall)
{
    const struct thread_history *weighed = NULL;
    double weights[ROW_COLUMNS] = {0};
    struct wall_row row;
    struct wall added = {0};
    uint32_t lead = 0;

    for (size_t i = 0; i < pod->tick_count; i++) {
        const struct chain *chain = &period->chains[i];
        const struct thread_history *loop = chain->loop.thread;

        if (!loop)
            continue;
        if (TAKE_OR(weighed, loop) != loop) {
            weigh_states(period, loop, weights);
            lead = MAX(lead, comparison_lead(&period->ranks, loop));
        }
        if (loop->habits.cpu_of_family_ns >= pod->busiest_ns / 4 &&
            (!wall->loop_name[0] || loop->habits.ticks_as_loop > loop->habits.ticks_as_launcher))
            TEXT_COPY(wall->loop_name, loop->name);
        pod->busiest_ns = MAX(pod->busiest_ns, loop->habits.cpu_of_family_ns);
        uint64_t ns = (uint64_t)weights[column_of(&chain->loop)];
        period->scene.tick = pod->ticks[i];
        chain_to_row(&period->scene, chain, ns, &row);
        if (loop->habits.has_peers)
            row.amounts[AMOUNT_PEERS] =
                period->is_compared[i]
                    ? (uint64_t)((double)ns * comparison_peers_share(&period->ranks, chain))
                    : ns;
        wall_add_row(&added, &row);
        added.compared_ns += period->is_compared[i] ? ns : 0;
        wall->ticks++;
        wall->saw_python |= loop->habits.is_python || chain->end.thread->habits.is_python;
        wall->loop_cpu_ns += chain->loop.state == STATE_RUNNING ? ns : 0;
        wall->loop_sleep_ns += chain->loop.state == REASON_SLEEP ? ns : 0;
    }
    added.lead_ns = (uint64_t)(lead * period->tick_ns);
    wall_merge(wall, &added, true);
    wall_done(&added);
}

/* Ranks take the same steps, so one stands for all. A launcher's polling is no step. */
static void add_loops(const struct period *period, struct wall *wall)
{
    const struct pod_history *pod = period->scene.pod;
    const struct thread_history *rank = NULL;

    for (size_t i = 0; i < pod->tick_count; i++) {
        struct thread_history *thread = period->chains[i].loop.thread;

        if (!thread || thread->habits.ticks_as_loop <= thread->habits.ticks_as_launcher)
            continue;
        wall->python_minor = thread->habits.python_minor ?: wall->python_minor;
        if (!thread->loops.count || (thread->habits.has_peers && rank))
            continue;
        rank = thread->habits.has_peers ? thread : rank;
        for (size_t at = 0; at < thread->loops.count; at++)
            thread->loops.items[at].first_end_ns += pod->clock_lag_ns;
        python_loops_merge(&wall->loops, &thread->loops);
        python_loops_done(&thread->loops);
    }
    FOR_EACH_THREAD (thread, pod)
        if (thread->habits.has_peers || thread->born_ns + TIME_TO_BE_RECOGNISED_NS < pod->end_ns)
            python_loops_done(&thread->loops);
}

static void count_threads(struct pod_history *pod, struct wall *wall)
{
    size_t alive = 0;

    FOR_EACH_THREAD (thread, pod)
        alive += thread->in_main_container && is_alive_at(thread, pod->ticks[pod->tick_count / 2]);
    wall->most_threads = pod->most_threads = MAX(pod->most_threads, alive);
}

void wall_account(struct pod_history *pod, struct wall *wall)
{
    __attribute__((cleanup(period_done))) struct period period = {0};

    habits_learn(pod);
    if (!period_open(&period, pod)) {
        wall->by[WALL_UNEXPLAINED] += pod->end_ns - pod->start_ns;
        return;
    }
    compare_ranks(&period, wall);
    follow_chains(&period);
    if (learn_turns(&period))
        follow_chains(&period);
    add_rows(&period, pod, wall);
    add_loops(&period, wall);
    count_threads(pod, wall);
    ranks_add_first_end(pod, wall);
}
