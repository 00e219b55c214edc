#include "exporter/record/chain_row.h"

#include <math.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/record/habits.h"

#define LEAST_RESEND_NS (200 * NS_PER_MS)
#define SYN_RESEND_NS NS_PER_S
#define LEAST_ACK_DELAY_NS (30 * NS_PER_MS)
#define LONGEST_START_NS (120 * NS_PER_S)
#define MOURNING_NS (60 * NS_PER_S)
#define LOSSY_SHARE 0.005

enum { RESTARTS_OF_CHURN = 2, COMPILES_OF_START = 4, LEFTOVER_FRACTION = 50 };

/* A barrier's spin is lost while a thread that it waits for has no CPU. */
static enum cause cause_of_spinning(const struct scene *scene, const struct thread_history *spinner)
{
    for (size_t i = 0; i < scene->stirring_count; i++) {
        struct thread_history *thread = scene->stirring[i];
        if (thread->pid != spinner->pid || thread->habits.is_python_thread)
            continue;
        struct moment moment = moment_of(thread, scene->tick);
        if (moment.state == REASON_RUNQUEUE)
            return cause_of_queueing(scene, &moment);
        if (moment.state == REASON_THROTTLED)
            return CAUSE_THROTTLED;
    }
    return CAUSE_NONE;
}

static enum cause cause_of_worker(const struct scene *scene, const struct chain *chain,
                                  struct wall_key *key)
{
    const struct thread_history *loop = chain->loop.thread;
    const struct thread_history *process = leader_of(scene->pod, chain->end.thread);
    /* Nothing shows when a worker first delivers to a loop that polls. */
    bool polls = chain->loop.state != REASON_SLEEP || chain->loop.stretch->awaited == AWAITS_TIME;
    /* Another program, run for one task, does its work before it first delivers. */
    bool is_starting = !polls && process && process->pid != loop->pid &&
                       (process->habits.is_python || strcmp(process->name, loop->name) == 0) &&
                       scene->tick - process->born_ns < LONGEST_START_NS &&
                       scene->tick <= (process->habits.delivered_ns ?: UINT64_MAX);
    bool is_fed = chain->phase == PHASE_DATA ||
                  loop_is_fed(&loop->habits, has_trait(&chain->loop, TRAIT_POOL));

    if (!is_fed && has_trait(&chain->end, TRAIT_HANDOVER) && chain->phase != PHASE_IMPORT) {
        key->detail = DETAIL_HANDOVER;
        return CAUSE_INPUT;
    }
    if (is_starting && is_fed && process->habits.elders_ended >= RESTARTS_OF_CHURN &&
        phase_at(&chain->loop) != PHASE_IMPORT)
        return CAUSE_CHURN;
    if (chain->phase == PHASE_IMPORT || (is_starting && is_fed))
        return CAUSE_START;
    return is_fed ? CAUSE_INPUT : CAUSE_NONE;
}

/* Each retransmit can explain one timeout, and each is twice as long as the last. */
static bool is_waiting_to_resend(const struct stretch *stretch, uint64_t tick)
{
    const struct connection *connection = stretch->connection;
    uint64_t timeout_ns =
        connection->is_connecting ? SYN_RESEND_NS : LEAST_RESEND_NS + 2 * connection->round_trip_ns;

    return connection->resent && stretch->woke_ns - stretch->start_ns >= LEAST_RESEND_NS &&
           tick - stretch->start_ns <=
               timeout_ns * 9 / 8 * ((1U << MIN(connection->resent, 8)) - 1);
}

static enum wall_detail detail_of_connection(const struct stretch *stretch, uint64_t tick)
{
    const struct connection *connection = stretch->connection;
    uint64_t length_ns = stretch->woke_ns - stretch->start_ns;

    /* An attempt that is still open may not have been made again yet. */
    bool is_dropped = is_waiting_to_resend(stretch, tick) ||
                      (stretch->is_open && length_ns >= LEAST_RESEND_NS / 2);

    if (connection->is_connecting)
        return is_dropped && connection->was_up ? DETAIL_SYN_DROPPED : DETAIL_CONNECTING;
    if (connection->reordered >= LOSSY_SHARE && !connection->is_sending)
        return DETAIL_DOWNLOAD_LOSS;
    if (connection->is_sending || connection->resent || length_ns < LEAST_ACK_DELAY_NS ||
        length_ns > LEAST_RESEND_NS || stretch->is_open)
        return connection->is_sending ? DETAIL_SENDING : DETAIL_NONE;
    /* The thread had written all of its request before it slept, yet the kernel sent some later. */
    if (connection->uses_nagle && connection->sent_ns >= stretch->start_ns + LEAST_ACK_DELAY_NS)
        return DETAIL_NAGLE;
    return connection->delayed_its_ack ? DETAIL_PEER_NAGLE : DETAIL_NONE;
}

static enum cause cause_of_connection(const struct chain *chain, uint64_t tick,
                                      struct wall_key *key)
{
    const struct stretch *stretch = chain->end.stretch;

    if (!stretch || !stretch->connection)
        return CAUSE_NONE;
    key->detail = detail_of_connection(stretch, tick);
    if (key->detail == DETAIL_SYN_DROPPED || key->detail == DETAIL_DOWNLOAD_LOSS ||
        (key->detail != DETAIL_CONNECTING && is_waiting_to_resend(stretch, tick)))
        return CAUSE_TCP;
    return chain->class == WALL_NETWORK ? CAUSE_REMOTE : CAUSE_NONE;
}

static enum cause cause_of_timer(const struct scene *scene, const struct chain *chain,
                                 struct wall_key *key)
{
    const struct stretch *stretch = chain->end.stretch;
    const struct habits *habits = &chain->loop.thread->habits;
    uint64_t lost_ns = habits->lost_worker_ns;

    if (!chain->is_stranded)
        return CAUSE_SLEEPING;
    if (lost_ns && lost_ns < scene->tick && stretch->start_ns < lost_ns + MOURNING_NS) {
        key->detail = DETAIL_DEAD_WORKER;
        TEXT_COPY(key->thread, habits->lost_worker);
        return CAUSE_DEADLOCK;
    }
    uint64_t length_ns = stretch->until_ns - MIN(habits->stranded_since_ns, stretch->until_ns);
    if (length_ns >= scene->pod->stuck_ns || (stretch->is_cut_off && length_ns >= NS_PER_S))
        return CAUSE_DEADLOCK;
    /* It may yet turn out to be a hang. */
    key->detail = stretch->is_open_ended ? DETAIL_STRANDED : DETAIL_NONE;
    return CAUSE_SLEEPING;
}

/* The first steps compile, each for a stretch of ticks. */
static bool compiles_again(const struct chain *chain)
{
    struct habits *habits = &chain->loop.thread->habits;
    bool is_compiling = chain->phase == PHASE_COMPILE;

    if (is_compiling && !habits->was_compiling)
        habits->compiles++;
    habits->was_compiling = is_compiling;
    return is_compiling && habits->compiles > COMPILES_OF_START;
}

static enum cause cause_of_phase(enum phase phase, bool recompiles)
{
    switch (phase) {
    case PHASE_IMPORT:
        return CAUSE_START;
    case PHASE_DATA:
        return CAUSE_INPUT;
    case PHASE_COMPILE:
        return recompiles ? CAUSE_RECOMPILING : CAUSE_NONE;
    case PHASE_EVAL:
        return CAUSE_EVAL;
    case PHASE_CHECKPOINT:
        return CAUSE_CHECKPOINT;
    default:
        return CAUSE_NONE;
    }
}

/* An interpreter that is starting or exiting has no frames. */
static bool is_starting_up(const struct chain *chain)
{
    const struct sighting *sighting = chain->loop.sighting;

    return chain->phase == PHASE_IMPORT ||
           (chain->loop.thread->habits.is_python && sighting->time_ns && !sighting->place);
}

static bool starts_workers_again(const struct chain *chain)
{
    return chain->phase == PHASE_DATA && text_starts_with(chain->end.sighting->call, "clone") &&
           chain->loop.thread->habits.children_ended >= RESTARTS_OF_CHURN;
}

static enum cause cause_of_chain(const struct scene *scene, const struct chain *chain,
                                 struct wall_key *key)
{
    static const enum cause plain[WALL_CLASSES] = {
        [WALL_GIL] = CAUSE_GIL,
        [WALL_OUTSIDE] = CAUSE_OUTSIDE,
        [WALL_THROTTLED] = CAUSE_THROTTLED,
        [WALL_REMOTE_FS] = CAUSE_REMOTE_FS,
        [WALL_MEMORY] = CAUSE_MEMORY,
        [WALL_BLOCKED] = CAUSE_BLOCKED,
        [WALL_IDLE] = CAUSE_NONE,
        [WALL_UNEXPLAINED] = CAUSE_NONE,
    };
    enum cause by_phase = cause_of_phase(chain->phase, compiles_again(chain)), cause;
    const struct stretch *stretch = chain->end.stretch;

    switch (chain->class) {
    case WALL_COMPUTE:
    case WALL_GPU:
        return by_phase;
    case WALL_KERNEL:
        if (is_starting_up(chain) || starts_workers_again(chain))
            return is_starting_up(chain) ? CAUSE_START : CAUSE_CHURN;
        return by_phase == CAUSE_NONE && chain->phase != PHASE_COMPILE ? CAUSE_KERNEL : by_phase;
    case WALL_GC:
        return chain->phase == PHASE_IMPORT ? CAUSE_START : CAUSE_GC;
    case WALL_DISK:
        return is_starting_up(chain) ? CAUSE_START : CAUSE_DISK;
    case WALL_SPIN:
        cause = cause_of_spinning(scene, chain->end.thread);
        return cause == CAUSE_NONE ? by_phase : cause;
    case WALL_WORKER:
        cause = cause_of_worker(scene, chain, key);
        return cause == CAUSE_NONE ? by_phase : cause;
    case WALL_RUNQUEUE:
        return cause_of_queueing(scene, &chain->end);
    case WALL_NETWORK:
    case WALL_REPLICA:
        return cause_of_connection(chain, scene->tick, key);
    case WALL_DNS:
        key->detail = stretch->is_open ? DETAIL_STRANDED : DETAIL_NONE;
        return stretch->waker == WAKER_TIMER ? CAUSE_DNS_TIMEOUTS : CAUSE_DNS_SLOW;
    case WALL_TIMER:
        return cause_of_timer(scene, chain, key);
    default:
        return plain[chain->class];
    }
}

static void describe_end(const struct chain *chain, struct wall_row *row)
{
    const struct moment *end = &chain->end;
    const struct connection *connection =
        end->state == REASON_SLEEP ? end->stretch->connection : NULL;
    struct wall_key *key = &row->key;
    uint64_t ns = row->amounts[AMOUNT_TIME];

    if (chain->loop.sighting->place)
        TEXT_COPY(key->stack, chain->loop.sighting->place->stack);
    if (end->thread != chain->loop.thread && !key->thread[0]) {
        if (strcmp(end->thread->name, chain->loop.thread->name) == 0)
            history_label(end->thread, key->thread, sizeof(key->thread));
        else
            TEXT_COPY(key->thread, end->thread->name);
        if (end->sighting->place)
            TEXT_COPY(key->end_stack, end->sighting->place->stack);
    }
    if (!is_ready(end) && end->state != REASON_THROTTLED)
        TEXT_COPY(key->call, end->sighting->call);
    if (chain->class == WALL_KERNEL)
        TEXT_COPY(key->call, end->sighting->call);
    if (chain->class == WALL_GPU || chain->class == WALL_SPIN || !end->sighting->place)
        TEXT_COPY(key->library, end->sighting->library);
    if (end->state < REASON_COUNT && end->stretch->woke_ns > end->stretch->start_ns &&
        !is_ready(end))
        row->amounts[AMOUNT_WAITS] =
            (uint64_t)(1e9 * (double)ns / (double)(end->stretch->woke_ns - end->stretch->start_ns));
    if (!connection)
        return;
    TEXT_COPY(key->peer, connection->peer);
    TEXT_COPY(key->peer_name, connection->name);
    row->amounts[AMOUNT_NEW] = connection->is_new ? ns : 0;
}

/* Those that do the same job as the chain's end: it and its busy siblings. */
static uint64_t count_workers(const struct scene *scene, const struct chain *chain)
{
    const struct thread_history *end = chain->end.thread;
    bool is_thread = end->pid == chain->loop.thread->pid;
    uint64_t count = 0;

    for (size_t i = 0; i < scene->stirring_count; i++) {
        const struct thread_history *other = scene->stirring[i];
        if (!is_alive_at(other, scene->tick) || other == chain->loop.thread)
            continue;
        count += is_thread ? other->pid == end->pid && strcmp(other->purpose, end->purpose) == 0
                           : other->tid == other->pid && other->parent == end->parent &&
                                 4 * other->cpu_ns >= end->cpu_ns;
    }
    return MAX(count, 1);
}

static void describe_room(const struct scene *scene, const struct chain *chain,
                          struct wall_row *row)
{
    int running, ready, cpus = chain->end.thread->cpus;

    count_ready(scene, &running, &ready);
    row->amounts[AMOUNT_CPUS] = cpus;
    row->amounts[AMOUNT_WORKERS] =
        chain->via_worker ? row->amounts[AMOUNT_TIME] * count_workers(scene, chain) : 0;
    row->amounts[AMOUNT_IDLE_CPUS] =
        (uint64_t)((double)row->amounts[AMOUNT_TIME] *
                   fmax(fmin(scene->pod->idle_cpus + scene->busy_cpus, cpus) - running, 0));
}

void chain_to_row(const struct scene *scene, const struct chain *chain, uint64_t ns,
                  struct wall_row *ret_row)
{
    struct habits *habits = &chain->loop.thread->habits;
    struct wall_key *key = &ret_row->key;

    /* A monitor's thread that wakes now and then does not end a hang. */
    if (chain->is_stranded)
        habits->stranded_since_ns = habits->stranded_since_ns ?: scene->tick;
    else if (chain->loop.state != REASON_SLEEP || !chain->loop.stretch->is_open_ended)
        habits->stranded_since_ns = 0;
    memset(ret_row, 0, sizeof(*ret_row));
    ret_row->amounts[AMOUNT_TIME] = ns;
    /* What a job leaves behind, such as a daemon, waits for nothing that matters. */
    if (chain->loop.state == REASON_SLEEP && chain->class > WALL_REPLICA &&
        chain->class <= WALL_OUTSIDE &&
        LEFTOVER_FRACTION * habits->cpu_of_family_ns < scene->pod->busiest_ns) {
        key->class = WALL_IDLE;
        key->cause = CAUSE_NONE;
        return;
    }
    key->class = chain->class;
    key->phase = chain->phase;
    key->rank = habits->rank;
    key->cause = cause_of_chain(scene, chain, key);
    key->on_event_loop = key->cause != CAUSE_NONE && has_trait(&chain->loop, TRAIT_EVENT_LOOP) &&
                         chain->loop.stretch && !strstr(chain->loop.sighting->call, "epoll");
    if ((key->cause == CAUSE_EVAL || key->cause == CAUSE_CHECKPOINT) &&
        has_trait(&chain->loop, TRAIT_TRAINS))
        key->detail = DETAIL_IN_TRAINING;
    describe_end(chain, ret_row);
    if (key->cause == CAUSE_START) { /* which import it was, and not each module beneath it */
        stack_shorten(key->stack, STACK_OWN_FRAMES);
        stack_shorten(key->end_stack, STACK_OWN_FRAMES);
        memset(key->call, 0, sizeof(key->call));
    }
    if (key->cause != CAUSE_NONE)
        describe_room(scene, chain, ret_row);
}
