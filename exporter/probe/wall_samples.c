#include "exporter/probe/wall_samples.h"

#include <sys/param.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/probe/address.h"
#include "exporter/probe/call_names.h"
#include "exporter/probe/offcpu_events.h"

#include "bpf/offcpu.skel.h"

static struct wall_reader *wall_of(const struct probe *probe)
{
    return ((struct offcpu_reader *)probe->state)->wall;
}

static void add_place(struct wall_reader *wall, struct wall_thread *thread,
                      const struct place_sample *sample, size_t size)
{
    size_t frames = (size - offsetof(struct place_sample, python)) / sizeof(*sample->python);
    bool in_user_code = (sample->flags & (PLACE_RUNNING | PLACE_IN_KERNEL)) == PLACE_RUNNING;
    struct sighting sighting = {
        .time_ns = sample->header.time_ns,
        .place = python_place(&wall->codes, sample->python, frames),
        .call = in_user_code ? "" : call_name(sample->call),
        .collects_garbage = sample->flags & PLACE_GC,
        .awaits_gil = sample->flags & PLACE_GIL,
    };

    libraries_name(&wall->libraries, sample->space, sample->native, &sighting);
    if (sighting.place) {
        thread->history.habits.is_python = true;
        thread->history.habits.python_minor = sighting.place->minor_version;
        thread->history.habits.is_python_thread = sighting.place->traits & TRAIT_THREAD;
        thread->history.habits.uses_collectives |= !!(sighting.place->traits & TRAIT_COLLECTIVE);
        memcpy(thread->history.purpose, sighting.place->purpose, sizeof(sighting.place->purpose));
    }
    if (sample->flags & PLACE_RUNNING)
        history_add_sighting(&thread->history, &sighting);
    else
        sleeps_add_look(&thread->sleeps, &sighting, sample->first_argument);
}

static enum awaited awaited_by(const struct wall_thread *thread, const struct wait_target *target)
{
    enum call_kind call = kind_of_call(target->call);
    bool is_accepted = target->kind == TARGET_TCP && target->local_port &&
                       target->local_port == thread->listening_port;

    /* A thread that has polled a listener is a server's, whatever else ends its poll. */
    if (target->kind == TARGET_LISTENER || is_accepted || target->listening_port ||
        (thread->listening_port && call == CALL_EPOLL))
        return AWAITS_CLIENT;
    if (target->kind >= TARGET_TCP)
        return AWAITS_PEER;
    if (target->kind != TARGET_NONE)
        return target->kind == TARGET_DEVICE ? AWAITS_DEVICE : AWAITS_PIPE;
    switch (call) {
    case CALL_SLEEP:
    case CALL_POLL: /* of nothing */
        return AWAITS_TIME;
    case CALL_FUTEX:
        return AWAITS_FUTEX;
    case CALL_CHILD:
    case CALL_SIGNAL:
        return AWAITS_CHILD;
    case CALL_FILE_LOCK:
        return AWAITS_LOCK;
    default:
        return AWAITS_OTHER;
    }
}

static bool is_own_run(const struct probe *probe, uint64_t cgroup, uint64_t other)
{
    const struct probe_sink *sink = &probe->options->sink;
    struct neighbor neighbor = {.kind = NEIGHBOR_OWN_RUN};

    if (other != cgroup)
        sink->describe_holder(sink->context, cgroup, other, "", &neighbor);
    return neighbor.kind == NEIGHBOR_OWN_RUN;
}

static enum waker waker_of(const struct probe *probe, const struct wait_sample *wait)
{
    const struct probe_sink *sink = &probe->options->sink;
    uint64_t cgroup = wait->header.cgroup;
    /* What is sent on loopback arrives in an interrupt, during the sender's own call. */
    bool is_sender = wait->waker && wait->target.flags & TARGET_LOOPBACK;

    if (wait->woken_by == WOKEN_UNSEEN || wait->woken_by == WOKEN_BY_TIMER)
        return wait->woken_by == WOKEN_UNSEEN ? WAKER_UNSEEN : WAKER_TIMER;
    if (wait->woken_by == WOKEN_BY_INTERRUPT && !is_sender)
        return WAKER_INTERRUPT;
    if (wait->woken_by == WOKEN_BY_SIGNAL &&
        (kind_of_call(wait->target.call) < CALL_CHILD || wait->waker_cgroup != cgroup))
        return WAKER_SIGNAL;
    if (!is_own_run(probe, cgroup, wait->waker_cgroup))
        return WAKER_OUTSIDE;
    return sink->locate(sink->context, cgroup).pod ==
                   sink->locate(sink->context, wait->waker_cgroup).pod
               ? WAKER_POD
               : WAKER_REPLICA;
}

static enum holder_kind holder_of(const struct probe *probe, const struct wait_sample *wait)
{
    if (wait->holder == HOLDER_NONE)
        return HELD_BY_NOBODY;
    return wait->holder == HOLDER_OWN_CGROUP ||
                   (wait->holder == HOLDER_SIGHTED &&
                    is_own_run(probe, wait->header.cgroup, wait->holder_cgroup))
               ? HELD_BY_RUN
               : HELD_BY_OTHERS;
}

/* Of a socket that is first seen late in its life, one retransmit may be this wait's. */
static void count_losses(struct wall_reader *wall, const struct wait_sample *wait, bool is_open,
                         struct connection *connection)
{
    const struct wait_target *target = &wait->target;
    uint64_t key =
        scramble(scramble(wait->header.cgroup ^ (uint64_t)target->peer.address[3] << 32) ^
                 (uint32_t)target->peer.port << 16 ^ target->local_port);
    struct socket_counts *kept = &wall->sockets[key % REMEMBERED_SOCKETS], before = {0};

    if (kept->key == key && kept->retransmitted <= target->retransmitted)
        before = *kept;
    else if (!connection->is_new && target->retransmitted)
        before.retransmitted = target->retransmitted - 1;
    connection->resent = target->retransmitted - before.retransmitted;
    connection->reordered = (float)target->out_of_order / (float)MAX(target->segments_in, 1);
    if (!is_open)
        *kept = (struct socket_counts){key, target->retransmitted};
}

static struct connection *connection_of(const struct probe *probe, const struct wait_sample *wait,
                                        const char *call, bool is_open)
{
    const struct wait_target *target = &wait->target;
    struct connection *connection = malloc(sizeof(*connection));
    char address[INET6_ADDRSTRLEN];
    bool is_tcp = target->kind == TARGET_TCP;

    if (!connection)
        return NULL;
    *connection = (struct connection){
        /* musl asks its servers from a socket that is not connected. */
        .is_lookup = peer_names_is_server(probe->peer_names, wait->header.cgroup, &target->peer) ||
                     (!is_tcp && !target->peer.port && kind_of_call(target->call) == CALL_POLL &&
                      probe_measures(probe, wait->header.cgroup)->totals[TOTAL_DNS_QUERIES]),
        .is_new = target->flags & TARGET_NEW,
        .is_connecting = target->flags & TARGET_CONNECTING,
        .was_up = target->flags & TARGET_WAS_UP,
        .is_sending = text_starts_with(call, "send") || text_starts_with(call, "write"),
        .uses_nagle = is_tcp && !(target->flags & TARGET_NODELAY),
        .delayed_its_ack = target->flags & TARGET_ACK_WAS_DELAYED,
        .sent_ns = wait->end_ns - MIN(target->sent_ago * wall_of(probe)->jiffy_ns, wait->end_ns),
        .round_trip_ns = target->round_trip_us * NS_PER_US,
    };
    if (is_tcp)
        count_losses(wall_of(probe), wait, is_open, connection);
    if (!target->peer.port)
        return connection;
    address_text(target->peer.address, address);
    snprintf(connection->peer, sizeof(connection->peer), strchr(address, ':') ? "[%s]:%u" : "%s:%u",
             address, target->peer.port);
    const char *name =
        peer_names_find(probe->peer_names, wait->header.cgroup, target->peer.address);
    if (name[0] && !connection->is_lookup)
        snprintf(connection->name, sizeof(connection->name), "%.89s:%u", name, target->peer.port);
    return connection;
}

static bool ends_retries(const struct thread_history *thread, const struct wait_sample *wait)
{
    const struct stretch *last =
        thread->stretch_count ? &thread->stretches[thread->stretch_count - 1] : NULL;

    return last && last->waker == WAKER_TIMER && last->signature == wait->target.signature &&
           wait->woken_by == WOKEN_BY_TASK;
}

void wall_add_wait(const struct probe *probe, struct wall_thread *thread,
                   const struct wait_sample *wait, bool is_open)
{
    struct stretch stretch = {
        .start_ns = wait->header.time_ns,
        .woke_ns = wait->woke_ns,
        .unthrottled_ns = wait->unthrottled_ns,
        .end_ns = wait->end_ns,
        .cpu_ns = wait->cpu_ns,
        .sighting.call = "",
        .waker_tid = wait->waker,
        .signature = wait->target.signature,
        .reason = reason_of_wait[wait->reason],
        .holder = holder_of(probe, wait),
        .is_open = is_open,
    };

    thread->history.cpus = wait->cpus ?: thread->history.cpus;
    if (stretch.woke_ns > stretch.start_ns) {
        thread->listening_port = wait->target.listening_port ?: thread->listening_port;
        stretch.sighting = sleeps_sighting_of(&thread->sleeps, wait);
    }
    if (!wait->covers_tick && !is_open && !ends_retries(&thread->history, wait)) {
        place_drop(stretch.sighting.place);
        return;
    }
    if (stretch.woke_ns > stretch.start_ns) {
        stretch.awaited = awaited_by(thread, &wait->target);
        stretch.waker = waker_of(probe, wait);
    }
    if (stretch.awaited == AWAITS_PEER &&
        !(stretch.connection = connection_of(probe, wait, stretch.sighting.call, is_open)))
        stretch.awaited = AWAITS_OTHER;
    history_add_stretch(&thread->history, &stretch);
}

static void end_thread(struct thread_history *thread, const struct end_sample *end)
{
    int status = (int)end->wait_status;

    thread->ended_ns = end->header.time_ns;
    thread->end_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    thread->exit_code = WEXITSTATUS(status);
}

/* The probe sends each again, under a new key, when it next meets it. */
static void forget_names(const struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;

    skeleton->bss->code_generation++;
    python_codes_forget(&wall_of(probe)->codes);
    libraries_forget(&wall_of(probe)->libraries);
}

int wall_on_sample(void *context, void *sample, size_t size)
{
    const struct probe *probe = context;
    const struct sample_header *header = sample;
    struct wall_reader *wall = wall_of(probe);

    if (header->type == SAMPLE_CODE || header->type == SAMPLE_MAPPING) {
        if (header->type == SAMPLE_CODE ? !python_codes_add(&wall->codes, sample, size)
                                        : !libraries_add(&wall->libraries, sample))
            forget_names(probe);
        return 0;
    }
    struct wall_thread *thread = wall_thread_of(probe, header->cgroup, header->tid, true, NULL);
    if (!thread)
        return 0;
    if (header->type == SAMPLE_TURN) {
        struct python_loop loop;

        if (python_loop_of(&wall->codes, sample, &loop))
            python_loops_add_turn(&thread->history.loops, &loop);
        return 0;
    }
    if (header->type == SAMPLE_RANK) {
        const struct rank_sample *rank = sample;

        thread->history.rank_variables[rank->variable % RANK_VARIABLES] = rank->rank + 1;
        return 0;
    }
    wall->samples++;
    if (header->type == SAMPLE_PLACE)
        add_place(wall, thread, sample, size);
    else if (header->type == SAMPLE_WAIT)
        wall_add_wait(probe, thread, sample, false);
    else
        end_thread(&thread->history, sample);
    return 0;
}
