#include "exporter/agent/recorder.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/agent/cluster.h"
#include "exporter/agent/health.h"
#include "exporter/base/clock.h"
#include "exporter/base/random.h"
#include "exporter/probe/user_memory.h"

#define TICK_NS NS_PER_S
#define READ_INTERVAL_NS (60 * NS_PER_S)
/* A container's limits can be read only while it lasts. */
#define NEWCOMER_READ_NS (5 * NS_PER_S)
#define EVENT_INTERVAL_NS (15 * NS_PER_S)
/* Long enough for a pod's last threads to leave the CPU, and for endings to share a reading. */
#define ENDING_DELAY_NS (100 * NS_PER_MS)
#define REMOVED_CGROUP_NS (120 * NS_PER_S)
#define IDLE_SERIES_NS (900 * NS_PER_S)
#define CLOCK_LEAP_NS (60 * NS_PER_S)
#define LABEL_PATIENCE_NS (120 * NS_PER_S)

static struct instant read_clocks(void)
{
    return (struct instant){clock_monotonic_ns(), clock_wall_ns()};
}

/* Series and pods age by the wall clock, so after it leaps they all look old for a while. */
static void expire_by_wall_clock(struct recorder *recorder, struct instant before,
                                 struct instant now)
{
    if (now.wall_ns > before.wall_ns + (now.monotonic_ns - before.monotonic_ns) + CLOCK_LEAP_NS)
        recorder->clock_stepped_ns = now.monotonic_ns;
    if (recorder->clock_stepped_ns &&
        now.monotonic_ns - recorder->clock_stepped_ns < IDLE_SERIES_NS)
        return;
    if (now.wall_ns > IDLE_SERIES_NS)
        series_table_expire(recorder->series, now.wall_ns - IDLE_SERIES_NS);
    pthread_mutex_lock(&recorder->outputs.pods_lock);
    if (recorder->pods)
        pod_table_expire(recorder->pods, now.wall_ns);
    pthread_mutex_unlock(&recorder->outputs.pods_lock);
}

static void read_pods(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->outputs.pods_lock);
    pod_watch_drain(recorder->watch, recorder->pods, clock_wall_ns());
    pthread_mutex_unlock(&recorder->outputs.pods_lock);
}

static void read_probes(struct recorder *recorder, enum ledger_step step)
{
    struct attribution *attribution = &recorder->attribution;
    uint64_t lost[SIGNAL_COUNT];
    struct probe_stats stats;

    attribution_update(attribution);
    attribution->removals = 0;
    attribution->has_newcomer = false;
    probes_read(recorder->probes, step == LEDGER_FINISH);
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        probes_stats(recorder->probes, i, &stats);
        lost[i] = stats.lost;
    }
    struct instant now = read_clocks(), before = TAKE_OR(recorder->last_read, now);
    ledger_step(attribution->ledger, step, lost, now);
    if (step != LEDGER_SETTLE)
        probes_next_window(recorder->probes);
    probes_want_gpus(recorder->probes,
                     recorder->only_pod || ledger_has_live_run(attribution->ledger));

    if (attribution->tree && now.monotonic_ns > REMOVED_CGROUP_NS)
        cgroup_tree_expire(attribution->tree, now.monotonic_ns - REMOVED_CGROUP_NS);
    expire_by_wall_clock(recorder, before, now);
}

static void fill_metrics(struct recorder *recorder, struct arena *arena, struct metric_set *ret_set)
{
    *ret_set = (struct metric_set){recorder->outputs.resource, .time_ns = clock_wall_ns()};
    outputs_note_written(&recorder->outputs);
    series_table_export(recorder->series, arena, ret_set);
    health_add_metrics(&(struct health_subject){recorder->probes, &recorder->attribution,
                                                &recorder->outputs, recorder->watch},
                       arena, ret_set);
    metric_set_start_at(ret_set, recorder->started.wall_ns);
}

void recorder_snapshot(struct recorder *recorder, struct arena *arena, struct metric_set *ret_set)
{
    read_probes(recorder, LEDGER_SETTLE);
    fill_metrics(recorder, arena, ret_set);
}

static void send_metrics(struct recorder *recorder)
{
    AUTO_ARENA arena = {0};
    struct metric_set metrics;

    fill_metrics(recorder, &arena, &metrics);
    if (!arena.failed)
        otlp_sender_add_metrics(recorder->outputs.sender, &metrics);
}

/* Windows end on multiples of their length by the wall clock, so that all nodes' line up. */
static void schedule_window(struct recorder *recorder)
{
    uint64_t window_ns = recorder->settings->window_ns;
    uint64_t left_ns = window_ns - clock_wall_ns() % window_ns;
    uint64_t age_ns = clock_monotonic_ns() - recorder->started.monotonic_ns;

    left_ns += left_ns < window_ns / 20 ? window_ns : 0;
    /* Those of exec grow from a second, so that a kill loses little and a change is well dated. */
    if (recorder->only_pod && age_ns / 4 < window_ns)
        left_ns = MIN(left_ns, MAX(age_ns / 4, NS_PER_S));
    timer_set(recorder->window_timer, left_ns);
}

LOOP_CALLBACK(on_window)
{
    recorder_close_windows(context);
    schedule_window(context);
}

LOOP_CALLBACK(on_metrics)
{
    read_probes(context, LEDGER_SETTLE);
    send_metrics(context);
}

LOOP_CALLBACK(on_ending)
{
    struct recorder *recorder = context;

    if (ledger_has_window_due(recorder->attribution.ledger, LEDGER_ALL_PODS, read_clocks()))
        read_probes(recorder, LEDGER_SETTLE);
}

LOOP_CALLBACK(on_tick)
{
    struct recorder *recorder = context;
    struct attribution *attribution = &recorder->attribution;
    struct instant now = read_clocks();
    uint64_t interval_ns = attribution->has_newcomer ? NEWCOMER_READ_NS : READ_INTERVAL_NS;

    /* A pod that lived between two readings is in the ledger only after the next. */
    if (probes_tick(recorder->probes) || TAKE_OR(attribution->a_pod_emptied, false) ||
        attribution->removals > recorder->settings->max_cgroups / 16 ||
        now.monotonic_ns - recorder->last_read.monotonic_ns >= interval_ns ||
        ledger_has_window_due(attribution->ledger, LEDGER_WAITING_PODS, now))
        read_probes(recorder, LEDGER_SETTLE);
    writer_tick(recorder->outputs.writer);
    outputs_note_written(&recorder->outputs);
}

static void look_for_endings_soon(struct recorder *recorder)
{
    if (!evtimer_pending(recorder->ending_timer, NULL))
        timer_set(recorder->ending_timer, ENDING_DELAY_NS);
}

LOOP_CALLBACK(on_cgroups)
{
    struct recorder *recorder = context;

    attribution_update(&recorder->attribution);
    if (recorder->attribution.removals > recorder->settings->max_cgroups / 4)
        read_probes(recorder, LEDGER_SETTLE);
    if (recorder->attribution.a_pod_emptied)
        look_for_endings_soon(recorder);
}

LOOP_CALLBACK(on_pods)
{
    struct recorder *recorder = context;

    read_pods(recorder);
    cluster_describe_node(recorder->watch, &recorder->outputs);
    look_for_endings_soon(recorder);
}

LOOP_CALLBACK(on_events)
{
    probes_read_events(((struct recorder *)context)->probes);
}

static int add_watchers(struct recorder *recorder)
{
    const struct cgroup_notices *notices = recorder->attribution.notices;
    struct event_loop *loop = &recorder->loop;

    event_loop_timer(loop, TICK_NS, on_tick, recorder);
    if (notices)
        event_loop_watch(loop, cgroup_notices_fd(notices), on_cgroups, recorder);
    if (otlp_sender_wants_metrics(recorder->outputs.sender))
        event_loop_timer(loop, recorder->outputs.config.metric_interval_ns, on_metrics, recorder);
    if (recorder->watch)
        event_loop_watch(loop, pod_watch_fd(recorder->watch), on_pods, recorder);
    for (int i = 0; i < SIGNAL_COUNT; i++)
        if (probes_ring_fd(recorder->probes, i) >= 0)
            event_loop_watch(loop, probes_ring_fd(recorder->probes, i), on_events, recorder);
    recorder->window_timer = event_loop_timer(loop, 0, on_window, recorder);
    recorder->ending_timer = event_loop_timer(loop, 0, on_ending, recorder);
    return loop->failed ? -ENOMEM : 0;
}

void probe_options_from_settings(const struct settings *settings, const char *root,
                                 struct probe_options *ret_options)
{
    *ret_options = (struct probe_options){
        .root = root,
        .slow_ns = {[SIGNAL_DNS] = settings->slow_dns_ns,
                    [SIGNAL_OFFCPU] = settings->slow_offcpu_ns,
                    [SIGNAL_BLOCK] = settings->slow_block_ns},
        .stuck_ns = settings->stuck_ns,
        .event_interval_ns = MIN(settings->window_ns, EVENT_INTERVAL_NS),
        .max_cgroups = settings->max_cgroups,
        .max_threads = settings->max_threads,
        .sampling_share = (double)settings->sampling_percent / 100,
        .user_stacks = settings->user_stacks && settings->collect_stacks,
        .withholds_frames = !settings->collect_stacks,
        .phase_rules = settings->phase_rules,
        .syscalls = settings->syscalls,
    };
    for (int i = 0; i < SIGNAL_COUNT; i++)
        ret_options->enabled[i] = settings->signal_enabled[i];
}

int recorder_attach(struct recorder *recorder, struct error *error)
{
    const struct settings *settings = recorder->settings;

    if (event_loop_open(&recorder->loop, false) < 0)
        return error_no_memory(error);
    recorder->attribution = (struct attribution){
        &recorder->mounts, .only_pod = recorder->only_pod,
        .name_foreign_neighbors = settings->name_foreign_neighbors, .settings = settings};
    probe_options_from_settings(settings, recorder->mounts.root, &recorder->probe_options);
    recorder->probe_options.a_job_waits = recorder->only_pod;
    recorder->probe_options.sink = attribution_sink(&recorder->attribution);
    return attribution_start(&recorder->attribution, settings->max_cgroups, error)
               ?: probes_start(&recorder->probe_options, &recorder->probes, error);
}

int recorder_attach_nothing(struct recorder *recorder, const struct error *why)
{
    attribution_done(&recorder->attribution);
    return event_loop_open(&recorder->loop, false) ?: probes_new_off(why, &recorder->probes);
}

static int make_tables(struct recorder *recorder)
{
    const struct settings *settings = recorder->settings;
    size_t max_series = settings->max_series - MIN(settings->max_series, HEALTH_MAX_SERIES);

    if (series_table_new(max_series, &recorder->series) < 0 ||
        (recorder->watch && pod_table_new(settings->max_cgroups, &recorder->pods) < 0))
        return -ENOMEM;
    recorder->attribution.pods = recorder->pods;
    return 0;
}

static int make_ledger(struct recorder *recorder)
{
    struct ledger_options options = {
        .sources = attribution_sources(&recorder->attribution),
        .series = recorder->series,
        .emit = outputs_emit_window,
        .emit_context = &recorder->outputs,
        .max_pods = PODS_PER_CGROUP * recorder->settings->max_cgroups,
        .label_patience_ns = recorder->watch ? LABEL_PATIENCE_NS : 0,
        .seed = random_id(),
    };

    recorder->started = recorder->last_read = read_clocks();
    return ledger_new(&options, recorder->started, &recorder->attribution.ledger);
}

static void log_signals_that_are_off(const struct recorder *recorder)
{
    const char *const *why_off = probes_why_off(recorder->probes);
    const bool *enabled = recorder->settings->signal_enabled;
    const char *shared = NULL;
    bool same = true;

    for (int i = 0; i < USUAL_SIGNALS; i++) {
        shared = shared ?: enabled[i] ? why_off[i] : NULL;
        same &= !enabled[i] || (why_off[i] && strcmp(why_off[i], shared) == 0);
    }
    if (shared && same)
        log_warn("every signal is off: %s", shared);
    for (int i = 0; !same && i < SIGNAL_GPU; i++)
        if (why_off[i] && enabled[i] && probes_expect(recorder->probes, i))
            log_warn("%s is off: %s", signal_name(i), why_off[i]);
}

int recorder_start(struct recorder *recorder, struct error *error)
{
    int result = outputs_start(&recorder->outputs, error);

    if (result < 0)
        return result;
    if (make_tables(recorder) < 0 || make_ledger(recorder) < 0 || add_watchers(recorder) < 0)
        return error_no_memory(error);

    recorder->outputs.why_off = probes_why_off(recorder->probes);
    recorder->outputs.why_no_frames = user_memory_why_not();
    recorder->outputs.series = recorder->series;
    recorder->outputs.pods = recorder->pods;
    log_signals_that_are_off(recorder);
    probes_start_gpus(recorder->probes, 0);
    probes_want_gpus(recorder->probes, recorder->only_pod);
    schedule_window(recorder);
    return 0;
}

void recorder_close_windows(struct recorder *recorder)
{
    read_probes(recorder, LEDGER_NEXT_WINDOW);
}

void recorder_finish(struct recorder *recorder)
{
    if (recorder->watch)
        read_pods(recorder);
    read_probes(recorder, LEDGER_FINISH);
    writer_wait(recorder->outputs.writer);
    if (otlp_sender_wants_metrics(recorder->outputs.sender))
        send_metrics(recorder);
    outputs_flush(&recorder->outputs);
}

void recorder_done(struct recorder *recorder)
{
    event_loop_done(&recorder->loop);
    outputs_done(&recorder->outputs);
    probes_free(recorder->probes);
    ledger_free(recorder->attribution.ledger);
    attribution_done(&recorder->attribution);
    pod_watch_free(recorder->watch);
    pod_table_free(recorder->pods);
    series_table_free(recorder->series);
}
