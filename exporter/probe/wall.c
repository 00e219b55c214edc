#include "exporter/probe/wall.h"

#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/probe/offcpu_threads.h"
#include "exporter/probe/user_memory.h"
#include "exporter/probe/wall_samples.h"

#include "bpf/offcpu.skel.h"

#define READ_INTERVAL_NS (10 * NS_PER_S)
#define TIME_TO_BECOME_A_LOOP_NS (20 * NS_PER_S)

enum {
    RING_SIZE = 1 << 20,
    MAX_SAMPLES_UNREAD = 8192,
    SAMPLES_UNREAD_PER_THREAD = 8, /* if that is more, since a reading visits every thread */
    WATCHED_THREADS = 512,
};

const struct kernel_need wall_needs[] = {
    {"btf_trace_hrtimer_expire_exit", NULL, FIX_NEWER_KERNEL},
    {"btf_trace_inet_sock_set_state", NULL, "use a kernel built with CONFIG_INET=y"},
    {"tcp_sock", "rcv_ooopack", FIX_NEWER_KERNEL},
    {"poll_wqueues", "inline_entries", "use a release of runprobe that knows this kernel"},
    {"epitem", "ffd", "use a release of runprobe that knows this kernel"},
    {0},
};

static uint64_t jiffy_ns(void)
{
    struct timespec jiffy = {0};

    clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
    return jiffy.tv_nsec;
}

void wall_configure(struct probe *probe, const struct btf *btf)
{
    static const char *const caches[] = {"mappings_sent", "known_places", "codes_sent",
                                         "recent_codes", "peers_up"};
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    struct bpf_program *program;

    bpf_object__for_each_program (program, skeleton->obj)
        if (text_starts_with(bpf_program__name(program), "rp_wall_"))
            bpf_program__set_autoload(program, probe->with_wall);
    if (!probe->with_wall) {
        for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
            loader_size_map(&probe->loader, caches[i], 1);
        return;
    }
    skeleton->rodata->wall_config = (struct wall_config){
        .enabled = true,
        .reads_user_memory = !user_memory_why_not(),
        .finds_mappings = kernel_has(btf, "bpf_func_id", "BPF_FUNC_find_vma"),
        .jiffy_ns = jiffy_ns(),
    };
    loader_size_map(&probe->loader, "samples", RING_SIZE);
    loader_size_map(&probe->loader, "turn_watches", WATCHED_THREADS);
}

/* Of all the node's CPUs together, since it booted. */
static double idle_seconds(void)
{
    AUTO(fclose) FILE *file = fopen("/proc/uptime", "re");
    double idle_s = 0;

    return file && fscanf(file, "%*f %lf", &idle_s) == 1 ? idle_s : 0;
}

int wall_open(struct probe *probe)
{
    struct offcpu_reader *reader = probe->state;

    if (!probe->with_wall)
        return 0;
    struct wall_reader *wall = reader->wall = calloc(1, sizeof(*wall));
    if (!wall)
        return -ENOMEM;
    wall->codes.own_rules = probe->options->phase_rules;
    wall->codes.withholds_names = probe->options->withholds_frames;
    wall->read_at_ns = offcpu_clock_ns(probe);
    wall->budget = (struct sampling_budget){probe->options->sampling_share *
                                                (double)sysconf(_SC_NPROCESSORS_ONLN),
                                            MAX_TICK_LEVEL, .judged.at_ns = wall->read_at_ns};
    wall->jiffy_ns = jiffy_ns();
    wall->idle_s = idle_seconds();
    return loader_add_ring(&probe->loader, "samples", wall_on_sample, probe);
}

void wall_close(struct wall_reader *wall)
{
    if (!wall)
        return;
    while (wall->pods)
        wall_pod_remove(wall, wall->pods);
    python_codes_forget(&wall->codes);
    libraries_forget(&wall->libraries);
    free(wall);
}

/* In the kernel, in taking the samples in, and in following their chains. */
static uint64_t sampling_cpu_ns(const struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    const struct wall_reader *wall = ((struct offcpu_reader *)probe->state)->wall;
    size_t cpus = libbpf_num_possible_cpus();
    AUTO(free) struct stopwatch *each = calloc(cpus, sizeof(*each));
    uint64_t ns = probe->ring_cpu_ns + wall->reading_cpu_ns;

    if (!each || bpf_map__lookup_elem(skeleton->maps.sampling_time, &(__u32){0}, sizeof(__u32),
                                      each, cpus * sizeof(*each), 0) < 0)
        return wall->budget.judged.cpu_ns;
    for (size_t cpu = 0; cpu < cpus; cpu++)
        ns += each[cpu].total_ns;
    return ns;
}

void wall_stats(const struct probe *probe, struct probe_stats *stats)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    const struct wall_reader *wall = ((struct offcpu_reader *)probe->state)->wall;

    stats->losses[LOSS_RING_FULL] = skeleton->bss->samples_lost;
    stats->sampling_cpu_ns = sampling_cpu_ns(probe);
    stats->sampling_slowdown = 1 << wall->budget.halvings;
}

/* The wait is kept, since a thread that has been asleep for an hour need not be looked at again. */
static void note_open_wait(struct probe *probe, struct wall_thread *thread,
                           const struct thread_slot *slot, int reason, uint64_t now_ns)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    struct wait_sample *wait = &thread->open_wait;
    bool is_asleep = slot->state >= THREAD_SLEEPING;

    if (is_asleep && (wait->header.time_ns != slot->since_ns || wait->target.kind == TARGET_TCP)) {
        loader_run(skeleton->progs.rp_wall_target, slot->task);
        wait->target = skeleton->bss->inspection.target;
    }
    wait->header = (struct sample_header){SAMPLE_WAIT, slot->tid, slot->cgroup, slot->since_ns};
    wait->end_ns = now_ns;
    wait->woke_ns = is_asleep ? now_ns : slot->since_ns;
    wait->unthrottled_ns = slot->state == THREAD_QUEUED ? slot->since_ns : now_ns;
    wait->cpu_ns = slot->runtime_ns;
    wait->spot = slot->trail.spot;
    wait->reason = reason;
    wait->holder = HOLDER_OWN_CGROUP;
}

static void introduce(const struct probe *probe, struct thread_history *history,
                      const struct thread_slot *slot)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;

    history->pid = slot->trail.pid;
    history->parent = slot->trail.parent;
    history->born_ns = slot->trail.born_ns;
    history->parent_cpu_at_birth_ns = slot->trail.parent_cpu_ns;
    if (!history->cpus && slot->task && loader_run(skeleton->progs.rp_read_task, slot->task) == 0)
        history->cpus = skeleton->bss->inspection.cpus;
}

static void read_slot(struct probe *probe, uint32_t index, const struct thread_slot *slot,
                      struct wall_thread *thread, uint64_t now_ns)
{
    struct thread_history *history = &thread->history;
    uint64_t times[ROW_COLUMNS] = {slot->totals.cpu_ns};
    uint64_t open_ns = now_ns - MIN(slot->since_ns, now_ns);
    bool is_waiting = slot->state != THREAD_RUNNING && slot->state != THREAD_GONE && open_ns;
    int reason = is_waiting ? offcpu_open_reason(probe, index, slot) : -1;

    if (!history->pid)
        introduce(probe, history, slot);
    if (thread->slot != index) /* it moved to another cgroup of the pod */
        memset(thread->charged_ns, 0, sizeof(thread->charged_ns));
    thread->slot = index;
    for (int wait = 0; wait < WAIT_REASONS; wait++)
        times[1 + reason_of_wait[wait]] = slot->totals.wait_ns[wait] + (wait == reason) * open_ns;
    times[0] += slot->state == THREAD_RUNNING ? open_ns : 0;
    for (int i = 0; i < ROW_COLUMNS; i++) {
        history->times[i] += times[i] - MIN(thread->charged_ns[i], times[i]);
        thread->charged_ns[i] = MAX(thread->charged_ns[i], times[i]);
    }
    history->cpu_ns = slot->runtime_ns + (slot->state == THREAD_RUNNING ? open_ns : 0);
    history->has_gaps |=
        TAKE_OR(thread->records_lost, slot->trail.records_lost) != slot->trail.records_lost;
    text_clean(history->name, sizeof(history->name), slot->comm, COMM_SIZE);
    if (reason >= 0)
        note_open_wait(probe, thread, slot, reason, now_ns);
    else
        thread->open_wait.header.time_ns = 0;
}

static void read_slots(struct probe *probe, uint64_t now_ns)
{
    struct offcpu_reader *reader = probe->state;
    struct thread_slot slot;

    thread_slots_extend(&reader->slots);
    for (uint32_t index = 1; index < reader->slots.end; index++) {
        if (reader->slots.mapped[index].trail.level == TICKS_OFF ||
            !thread_slots_copy(&reader->slots, index, &slot))
            continue;
        bool is_gone = slot.state == THREAD_GONE;
        struct wall_thread *thread = wall_thread_of(probe, slot.cgroup, slot.tid, true, NULL);
        if (thread)
            read_slot(probe, index, &slot, thread, now_ns);
        if (thread && !is_gone)
            thread->found_in_reading = reader->wall->readings;
        else
            reader->slots.mapped[index].trail.level = TICKS_OFF;
    }
}

/* A wait that ended since its slot was read has come through the ring by now. */
static void close_history(const struct probe *probe, struct wall_thread *thread, uint64_t now_ns)
{
    const struct wall_reader *wall = ((struct offcpu_reader *)probe->state)->wall;
    struct thread_history *history = &thread->history;
    const struct stretch *last =
        history->stretch_count ? &history->stretches[history->stretch_count - 1] : NULL;

    if (thread->found_in_reading != wall->readings && history->pid) {
        if (history->ended_ns == UINT64_MAX)
            history->ended_ns = last ? MIN(last->end_ns, now_ns) : wall->read_at_ns;
    } else if (thread->open_wait.header.time_ns &&
               (!last || last->start_ns < thread->open_wait.header.time_ns)) {
        wall_add_wait(probe, thread, &thread->open_wait, true);
    }
}

/* False if the period has no tick yet, and so goes on. */
static bool account(const struct probe *probe, struct wall_pod *pod, uint64_t now_ns)
{
    struct pod_history *history = &pod->history;
    size_t most = ((now_ns - history->start_ns) >> (TICK_SHIFT + pod->level)) + 2, count = 0;
    AUTO(free) uint64_t *ticks = calloc(most, sizeof(*ticks));

    for (uint64_t tick = history->start_ns;
         ticks && count < most && (tick = tick_after(tick, pod->level)) <= now_ns;)
        ticks[count++] = tick;
    if (!count || !history->threads)
        return false;
    uint64_t cgroup = history->threads->cgroup;
    FOR_EACH_THREAD (thread, history) {
        close_history(probe, (struct wall_thread *)thread, now_ns);
        cgroup = thread->in_main_container ? thread->cgroup : cgroup;
    }
    history->ticks = ticks;
    history->tick_count = count;
    history->end_ns = now_ns;
    history->clock_lag_ns = clock_monotonic_ns() - now_ns;
    history->stuck_ns = probe->options->stuck_ns;
    struct wall *wall = &probe_measures(probe, cgroup)->wall;
    probe->options->sink.account(history, wall);
    if (wall->loop_name[0])
        memcpy(pod->loop_name, wall->loop_name, sizeof(pod->loop_name));
    history->ticks = NULL;
    history->start_ns = now_ns;
    return true;
}

/* A short run needs quick ticks. */
static int level_at_age(uint64_t ns)
{
    return (ns > 8 * NS_PER_S) + (ns > 32 * NS_PER_S) + (ns > 128 * NS_PER_S);
}

/* Only so many threads' Python loops can be watched, so workers make way. */
static void choose_to_watch(const struct probe *probe, const struct thread_history *thread,
                            struct trail *trail, uint64_t now_ns)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    bool is_no_loop = thread->habits.ticks_as_loop < 1 && !thread->habits.rank &&
                      thread->born_ns + TIME_TO_BECOME_A_LOOP_NS < now_ns;

    if (trail->is_no_loop == is_no_loop)
        return;
    trail->is_no_loop = is_no_loop;
    if (is_no_loop && thread->habits.is_python)
        bpf_map__delete_elem(skeleton->maps.turn_watches, &thread->tid, sizeof(thread->tid), 0);
}

/* Slots that are told to tick faster still wait for the slow tick that they had in mind. */
static void begin_period(const struct probe *probe, struct wall_pod *pod, uint64_t now_ns)
{
    struct offcpu_reader *reader = probe->state;
    const struct wall_reader *wall = reader->wall;

    pod->first_seen_ns = pod->first_seen_ns ?: pod->history.threads->born_ns ?: now_ns;
    uint64_t age_ns = now_ns - MIN(pod->first_seen_ns, now_ns);
    int level = MIN(wall->budget.halvings + level_at_age(age_ns), MAX_TICK_LEVEL);
    pod->level = MAX(pod->level_of_slots, level);
    pod->level_of_slots = level;
    FOR_EACH_THREAD (history, &pod->history) {
        const struct wall_thread *thread = (struct wall_thread *)history;

        history_forget(history, now_ns);
        memset(history->times, 0, sizeof(history->times));
        history->has_gaps = false;
        if (thread->found_in_reading != wall->readings)
            continue;
        reader->slots.mapped[thread->slot].trail.level = level;
        choose_to_watch(probe, history, &reader->slots.mapped[thread->slot].trail, now_ns);
    }
}

/* Those that ended were kept until now, so that their totals could be given their names. */
static void remove_ended(struct wall_reader *wall)
{
    struct wall_pod *pod, *next_pod;
    struct thread_history *thread, *next;

    HASH_ITER (hh, wall->pods, pod, next_pod) {
        HASH_ITER (hh, pod->history.threads, thread, next)
            if (thread->ended_ns <= pod->history.start_ns)
                wall_thread_remove(pod, (struct wall_thread *)thread);
        if (!pod->history.threads)
            wall_pod_remove(wall, pod);
    }
}

void wall_read(struct probe *probe)
{
    struct offcpu_reader *reader = probe->state;
    struct wall_reader *wall = reader->wall;

    if (!wall)
        return;
    uint64_t began_cpu_ns = clock_thread_cpu_ns();
    uint64_t now_ns = MAX(offcpu_clock_ns(probe), wall->read_at_ns + 1);
    double idle_before_s = TAKE_OR(wall->idle_s, idle_seconds());
    wall->readings++;
    remove_ended(wall);
    read_slots(probe, now_ns);
    ring_buffer__consume(probe->loader.ring);
    for (struct wall_pod *pod = wall->pods; pod; pod = pod->hh.next) {
        pod->history.idle_cpus =
            (wall->idle_s - idle_before_s) / seconds_of(now_ns - wall->read_at_ns);
        if (account(probe, pod, now_ns))
            begin_period(probe, pod, now_ns);
    }
    wall->read_at_ns = now_ns;
    wall->samples_at_reading = wall->samples;
    wall->reading_cpu_ns += clock_thread_cpu_ns() - began_cpu_ns;
}

void wall_tick(struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    const struct offcpu_reader *reader = probe->state;
    struct wall_reader *wall = reader->wall;

    if (!wall)
        return;
    uint64_t most_unread = MAX(MAX_SAMPLES_UNREAD, SAMPLES_UNREAD_PER_THREAD * reader->slots.end);
    uint64_t now_ns = MAX(offcpu_clock_ns(probe), wall->budget.judged.at_ns);
    int level = sampling_budget_update(
        &wall->budget, (struct sampling_use){now_ns, sampling_cpu_ns(probe), wall->samples});
    /* A reading tells each thread its level. */
    if (TAKE_OR(skeleton->bss->first_tick_level, level) != level ||
        wall->samples - wall->samples_at_reading > most_unread ||
        now_ns >= wall->read_at_ns + READ_INTERVAL_NS)
        wall_read(probe);
}
