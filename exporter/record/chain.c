#include "exporter/record/chain.h"

#define BUSY_NODE_IDLE_CPUS 0.4

enum { MAX_LINKS = 12, SPARE_THREADS = 3 };

struct walk {
    const struct scene *scene;
    struct chain chain;
    const struct thread_history *visited[MAX_LINKS];
    size_t links;
    struct moment last_socket; /* a link that waited for a peer inside the pod */
};

/* How well a thread's state explains why another, with no known waker, is waiting. */
enum claim { NO_CLAIM, LISTENS, AWAITS_REPLY, HANDS_OVER, WORKS };

static bool was_visited(const struct walk *walk, const struct thread_history *thread)
{
    for (size_t i = 0; i < walk->links; i++)
        if (walk->visited[i] == thread)
            return true;
    return false;
}

/* In a Python process, a thread that Python did not start: a library's own. */
static bool is_native(const struct scene *scene, struct thread_history *thread)
{
    const struct thread_history *leader = leader_of(scene->pod, thread);

    return leader && leader != thread && leader->habits.is_python &&
           !thread->habits.is_python_thread;
}

/* A heartbeat's thread waits on its connection for ever, or until a timeout. A lookup never does.
 */
static bool awaits_reply(const struct moment *moment)
{
    const struct stretch *stretch = moment->stretch;

    if (stretch->awaited != AWAITS_PEER || stretch->waker == WAKER_POD)
        return false;
    return stretch->connection->is_lookup ||
           (stretch->is_open ? moment->thread->tid == moment->thread->pid
                             : stretch->waker != WAKER_TIMER);
}

static enum claim claim_of(const struct scene *scene, const struct moment *moment)
{
    const struct stretch *stretch = moment->stretch;

    if (moment->state > STATE_RUNNING)
        return NO_CLAIM;
    if (is_ready(moment) && has_trait(moment, TRAIT_HANDOVER))
        return HANDS_OVER;
    if (moment->state != REASON_SLEEP)
        return WORKS;
    if (awaits_reply(moment))
        return AWAITS_REPLY;
    /* A collective's library listens too. */
    return stretch->awaited == AWAITS_CLIENT && !is_native(scene, moment->thread) ? LISTENS
                                                                                  : NO_CLAIM;
}

/* Those with the best claim take turns, so that a pool's stalls count by their share of it. */
static struct thread_history *find_helper(const struct walk *walk, const struct moment *waiter,
                                          enum claim least)
{
    const struct scene *scene = walk->scene;
    bool wants_gil = waiter->sighting->awaits_gil && !walk->chain.loop.thread->habits.hands_out;
    /* Loaders work ahead whatever the loop does, so they do not explain a sleep of its own. */
    bool skips_loaders = waiter->stretch && waiter->stretch->awaited == AWAITS_TIME &&
                         phase_at(waiter) != PHASE_DATA && !has_trait(waiter, TRAIT_POOL);
    /* Nor do the threads of a collective's library, which always await their peers. */
    bool skips_natives = skips_loaders && walk->chain.loop.thread->habits.uses_collectives;
    struct thread_history *best = NULL;
    uint64_t equals = 0;

    for (size_t i = 0; i < scene->stirring_count; i++) {
        struct thread_history *thread = scene->stirring[i];
        if (was_visited(walk, thread) || (skips_natives && is_native(scene, thread)) ||
            (wants_gil && (thread->pid != waiter->thread->pid || !thread->habits.is_python)))
            continue;
        struct moment moment = moment_of(thread, scene->tick);
        enum claim claim = claim_of(scene, &moment);
        if (claim < least || (skips_loaders && phase_at(&moment) == PHASE_DATA) ||
            !is_in_family(scene->pod, thread, waiter->thread->pid))
            continue;
        equals = claim > least ? 1 : equals + 1;
        least = claim;
        /* A tick's low bits are random. */
        if (((scene->tick ^ thread->tid) * UINT64_C(0x9e3779b97f4a7c15) >> 32) % equals == 0)
            best = thread;
    }
    return best;
}

/* A thread that only sleeps may be a heartbeat, unless there is no other to be joined. */
static struct thread_history *find_joined(const struct walk *walk, const struct moment *waiter)
{
    struct thread_history *joined = NULL;

    if (!has_trait(waiter, TRAIT_AWAITS_THREAD))
        return NULL;
    FOR_EACH_THREAD (thread, walk->scene->pod) {
        if (thread->pid != waiter->thread->pid || !thread->habits.is_python_thread ||
            !is_alive_at(thread, walk->scene->tick) || was_visited(walk, thread))
            continue;
        if (joined)
            return NULL;
        joined = thread;
    }
    return joined;
}

/* A waker that was not born yet was then waiting for whoever made it. */
static struct thread_history *waker_at_tick(const struct walk *walk, const struct stretch *stretch)
{
    const struct pod_history *pod = walk->scene->pod;
    uint64_t tick = walk->scene->tick;
    struct thread_history *waker =
        stretch->waker == WAKER_POD ? history_thread(pod, stretch->waker_tid) : NULL;

    for (int i = 0; waker && waker->pid && waker->born_ns >= tick && i < MAX_GENERATIONS; i++)
        waker = waker->tid == waker->pid ? parent_of(pod, waker) : leader_of(pod, waker);
    return is_alive_at(waker, tick) && !was_visited(walk, waker) ? waker : NULL;
}

static struct thread_history *end_with(struct walk *walk, enum wall_class class)
{
    walk->chain.class = class;
    return NULL;
}

static struct thread_history *follow_socket(struct walk *walk, const struct moment *link)
{
    const struct stretch *stretch = link->stretch;
    bool is_collective = walk->chain.via_replica || is_native(walk->scene, link->thread);
    struct thread_history *sender = waker_at_tick(walk, stretch);

    if (stretch->connection->is_lookup)
        return end_with(walk, WALL_DNS);
    if (sender) {
        walk->last_socket = *link;
        walk->chain.via_replica |= is_collective && sender->pid != link->thread->pid;
        return sender;
    }
    return end_with(walk, stretch->waker == WAKER_REPLICA || walk->chain.via_replica ||
                                  (is_collective && walk->scene->pod->has_replicas)
                              ? WALL_REPLICA
                              : WALL_NETWORK);
}

static struct thread_history *end_at_listener(struct walk *walk, const struct moment *link)
{
    /* A collective's library polls its listener with its peers. */
    if (walk->links > 1 && is_native(walk->scene, link->thread) &&
        (walk->scene->pod->has_replicas || walk->chain.via_replica ||
         link->stretch->waker == WAKER_POD))
        return end_with(walk, WALL_REPLICA);
    if (!walk->last_socket.thread)
        return end_with(walk, WALL_IDLE);
    /* A proxy in the pod, which is waiting for the real peer. */
    walk->chain.end = walk->last_socket;
    return end_with(walk, WALL_NETWORK);
}

/* A sleep that nothing ended, or whose waker says nothing of this tick. */
static struct thread_history *follow_unwoken(struct walk *walk, const struct moment *link)
{
    const struct stretch *stretch = link->stretch;
    bool is_loop = walk->links == 1, is_timed = stretch->awaited == AWAITS_TIME;
    bool is_pause = stretch->waker == WAKER_TIMER && !stretch->is_polling;
    struct thread_history *next = NULL;

    if (stretch->awaited == AWAITS_CHILD &&
        !children_at(walk->scene->processes, link->thread->pid, walk->scene->tick, &next))
        return end_with(walk, WALL_IDLE);
    if (next && !was_visited(walk, next))
        return next;
    if (stretch->awaited == AWAITS_DEVICE)
        return end_with(walk, WALL_OUTSIDE);
    if (is_timed ? is_loop && stretch->is_polling : !is_pause)
        next = find_helper(walk, link, is_timed ? AWAITS_REPLY : LISTENS);
    else
        next =
            is_loop && is_timed && stretch->end_ns - stretch->start_ns >= walk->scene->pod->stuck_ns
                ? find_helper(walk, link, LISTENS)
                : NULL;
    if (next || (next = find_joined(walk, link)))
        return next;
    if (walk->chain.via_replica)
        return end_with(walk, WALL_REPLICA);
    bool is_alone =
        !parent_of(walk->scene->pod, link->thread) &&
        !children_at(walk->scene->processes, link->thread->pid, walk->scene->tick, &next);
    if (stretch->waker != WAKER_TIMER &&
        (stretch->awaited == AWAITS_LOCK ||
         (stretch->awaited == AWAITS_PIPE && is_alone && !link->thread->habits.children_ended &&
          stretch->waker != WAKER_POD)))
        return end_with(walk, WALL_OUTSIDE);
    if (!is_timed && stretch->waker == WAKER_INTERRUPT)
        return end_with(walk, WALL_UNEXPLAINED);
    walk->chain.is_stranded = !is_timed;
    return end_with(walk, WALL_TIMER);
}

/* The next link, or NULL once the chain has its class. */
static struct thread_history *follow_sleep(struct walk *walk, const struct moment *link)
{
    const struct stretch *stretch = link->stretch;
    struct thread_history *waker = waker_at_tick(walk, stretch);
    bool has_python_waker =
        waker && (waker->pid != link->thread->pid || waker->habits.is_python_thread);

    if (link->sighting->awaits_gil) {
        walk->chain.via_gil |= walk->links == 1 && !link->thread->habits.hands_out;
        return find_helper(walk, link, HANDS_OVER)
                   ?: waker ?: end_with(walk, walk->chain.via_gil ? WALL_GIL : WALL_WORKER);
    }
    if (link->sighting->library_kind == LIBRARY_GPU && !has_python_waker)
        return end_with(walk, WALL_GPU);
    if (stretch->awaited == AWAITS_CLIENT || has_trait(link, TRAIT_SERVES))
        return end_at_listener(walk, link);
    if (stretch->awaited == AWAITS_PEER)
        return follow_socket(walk, link);
    if (stretch->waker > WAKER_POD)
        return end_with(walk, stretch->waker == WAKER_REPLICA ? WALL_REPLICA : WALL_OUTSIDE);
    return waker ?: follow_unwoken(walk, link);
}

static bool is_spinning(const struct sighting *sighting)
{
    return sighting->library_kind == LIBRARY_SPIN || strcmp(sighting->call, "sched_yield") == 0;
}

static enum wall_class class_of_work(const struct chain *chain)
{
    const struct sighting *sighting = chain->end.sighting;
    bool is_running = chain->end.state == STATE_RUNNING;

    if (is_running && sighting->library_kind == LIBRARY_GPU && !chain->via_gil)
        return WALL_GPU;
    if (is_running && sighting->collects_garbage && (!chain->via_worker || chain->via_gil))
        return WALL_GC;
    if (chain->via_gil)
        return WALL_GIL;
    if ((chain->via_replica && chain->phase != PHASE_DATA) ||
        sighting->library_kind == LIBRARY_COLLECTIVE)
        return WALL_REPLICA;
    if (chain->via_worker)
        return WALL_WORKER;
    if (is_running && is_spinning(sighting))
        return WALL_SPIN;
    return is_running && sighting->call[0] && chain->end.thread == chain->loop.thread
               ? WALL_KERNEL
               : WALL_COMPUTE;
}

/* A library's pool may have a few threads to spare. While they all compute, nothing is lost. */
static bool own_pool_has_the_cpus(const struct scene *scene, const struct moment *queued)
{
    int running = 0, ready = 0;

    for (size_t i = 0; i < scene->stirring_count; i++) {
        struct moment moment = moment_of(scene->stirring[i], scene->tick);

        ready += is_ready(&moment);
        if (moment.state != STATE_RUNNING)
            continue;
        running++;
        if (moment.thread->pid != queued->thread->pid || moment.thread->habits.is_python_thread ||
            is_spinning(moment.sighting))
            return false;
    }
    return running >= queued->thread->cpus && ready <= queued->thread->cpus + SPARE_THREADS;
}

/* A worker that queues behind the run's own threads is short of a CPU that does the run's work. */
static enum wall_class class_of_end(const struct scene *scene, const struct chain *chain)
{
    const struct moment *end = &chain->end;

    if (end->state > STATE_RUNNING)
        return WALL_UNEXPLAINED;
    if (end->state == REASON_RUNQUEUE && cause_of_queueing(scene, end) != CAUSE_NEIGHBOR) {
        if (chain->via_worker ||
            (chain->loop.thread->habits.is_python && own_pool_has_the_cpus(scene, end)))
            return class_of_work(chain);
        if (end->thread->habits.hands_out && end->stretch->woke_ns > end->stretch->start_ns)
            return WALL_WORKER;
    }
    return end->state == STATE_RUNNING ? class_of_work(chain)
                                       : (enum wall_class)(WALL_RUNQUEUE + end->state);
}

/* The last waker may be done by now, while the loop waits for another worker. */
static struct thread_history *guess_again(struct walk *walk)
{
    struct chain *chain = &walk->chain;
    bool led_nowhere = chain->loop.state == REASON_SLEEP && chain->loop.stretch->is_guessed &&
                       walk->links > 1 && (chain->class == WALL_IDLE || chain->is_stranded);
    struct thread_history *helper =
        led_nowhere ? find_helper(walk, &chain->loop, AWAITS_REPLY) : NULL;

    chain->is_stranded &= !helper;
    return helper;
}

static bool is_in_collective(const struct moment *moment)
{
    return has_trait(moment, TRAIT_COLLECTIVE | TRAIT_JOINS) ||
           moment->sighting->library_kind == LIBRARY_COLLECTIVE;
}

/* What that one is doing is its own account's matter. */
static bool is_another_rank(const struct scene *scene, const struct thread_history *loop,
                            struct thread_history *thread)
{
    const struct thread_history *leader = leader_of(scene->pod, thread);

    return loop->habits.has_peers && thread->pid != loop->pid && leader && leader->habits.has_peers;
}

/* However a collective waits, it waits for the others. What holds up its own threads is apart. */
static bool is_part_of_collective(const struct scene *scene, const struct chain *chain)
{
    if (chain->class == WALL_RUNQUEUE)
        return cause_of_queueing(scene, &chain->end) != CAUSE_NEIGHBOR;
    return chain->end.state == STATE_RUNNING
               ? chain->class != WALL_GC && chain->class != WALL_GIL
               : chain->end.state == REASON_SLEEP && chain->class != WALL_DNS;
}

struct chain chain_follow(const struct scene *scene, struct thread_history *loop)
{
    struct walk walk = {scene, .chain = {moment_of(loop, scene->tick), .class = WALL_UNEXPLAINED}};
    struct chain *chain = &walk.chain;

    for (struct thread_history *thread = loop; thread && walk.links < MAX_LINKS;) {
        const struct moment link = chain->end = moment_of(thread, scene->tick);

        walk.visited[walk.links++] = thread;
        chain->phase = chain->phase ?: chain->via_gil ? PHASE_OTHER : phase_at(&link);
        chain->via_worker |=
            thread->pid != loop->pid || (thread != loop && thread->habits.is_python_thread);
        chain->via_replica |= is_in_collective(&link);
        thread = link.state == REASON_SLEEP ? follow_sleep(&walk, &link)
                 : walk.links == 1 && is_busy_waiting(&link)
                     ? find_helper(&walk, &link, AWAITS_REPLY) ?: end_with(&walk, WALL_SPIN)
                     : end_with(&walk, class_of_end(scene, chain));
        thread = thread ?: guess_again(&walk);
        if (thread && is_another_rank(scene, loop, thread))
            thread = end_with(&walk, WALL_REPLICA);
    }
    if (is_in_collective(&chain->loop) && is_part_of_collective(scene, chain)) {
        chain->class = WALL_REPLICA;
        chain->is_stranded = false;
    }
    return *chain;
}

void count_ready(const struct scene *scene, int *ret_running, int *ret_ready)
{
    *ret_running = *ret_ready = 0;
    for (size_t i = 0; i < scene->stirring_count; i++) {
        struct moment moment = moment_of(scene->stirring[i], scene->tick);
        *ret_running += moment.state == STATE_RUNNING;
        *ret_ready += is_ready(&moment);
    }
}

/* Threads that fit their CPUs queue behind each other only where others have taken one of those. */
enum cause cause_of_queueing(const struct scene *scene, const struct moment *queued)
{
    int running, ready;

    if (queued->stretch->holder != HELD_BY_RUN)
        return queued->stretch->holder == HELD_BY_OTHERS ? CAUSE_NEIGHBOR : CAUSE_NONE;
    count_ready(scene, &running, &ready);
    if (ready > queued->thread->cpus || running == 0)
        return CAUSE_OVERSUBSCRIBED;
    return scene->pod->idle_cpus < BUSY_NODE_IDLE_CPUS ? CAUSE_NEIGHBOR : CAUSE_NONE;
}
