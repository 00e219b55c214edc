#include "exporter/probe/probes.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <linux/capability.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/probe/gpu.h"
#include "exporter/probe/tallies.h"
#include "exporter/probe/wall.h"

#define SWITCHED_OFF "switched off in the settings"

/* The wall account has no object of its own: it rides on the off-CPU probe's hook. */
static const struct probe_type *const types[SIGNAL_COUNT] = {
    [SIGNAL_DNS] = &dns_probe,           [SIGNAL_TCP] = &tcp_probe,
    [SIGNAL_OFFCPU] = &offcpu_probe,     [SIGNAL_BLOCK] = &block_probe,
    [SIGNAL_PROCESS] = &process_probe,   [SIGNAL_ACTIVITY] = &activity_probe,
    [SIGNAL_SYSCALLS] = &syscalls_probe,
};

_Static_assert(PROBE_LOSS_KINDS == LOSS_COUNT + 1, "each of the probes' losses, and missed runs");

const char *const probe_loss_names[PROBE_LOSS_KINDS] = {
    [LOSS_TALLIES_FULL] = "totals_full", [LOSS_RING_FULL] = "ring_full",
    [LOSS_PARTIES_FULL] = "names_full",  [LOSS_TRACKING_FULL] = "tracking_full",
    [LOSS_UNMATCHED] = "unmatched",      [LOSS_MALFORMED] = "malformed",
    [LOSS_COUNT] = "missed_runs",
};

/* This helper came with 5.15, as did the last of the map operations that every reader uses. */
static const struct kernel_need common_needs[] = {
    {"bpf_func_id", "BPF_FUNC_task_pt_regs", FIX_NEWER_KERNEL},
    {0},
};

struct probes {
    struct probe each[SIGNAL_COUNT];
    struct error errors[SIGNAL_COUNT];
    const char *why_off[SIGNAL_COUNT];
    uint64_t last_read_ns[SIGNAL_COUNT];
    size_t last_parties[SIGNAL_COUNT];
    struct peer_names peer_names;
    struct gpu_reader gpus;
    bool has_nvml;
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH_RUNNING(probe, probes)                                                            \
    for (struct probe *probe = (probes)->each; probe < (probes)->each + SIGNAL_COUNT; probe++)     \
        if (probe->loader.skeleton)
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_AUTO(struct btf *, btf__free)

static int on_record(void *context, void *record, size_t size)
{
    struct probe *probe = context;
    const struct event_header *header = record;

    if (size < probe->type->event_size)
        return 0;
    struct probe_event event = {.end_ns = clock_from_kernel_ns(header->end_ns),
                                .duration_ns = header->duration_ns,
                                .severity = header->duration_ns};
    struct measures *measures = probe_measures(probe, header->cgroup);
    if (!measures->totals_only)
        probe->type->on_event(probe, record, &event, measures);
    return 0;
}

static int open_probe(struct probe *probe, enum signal_id signal, const struct btf *btf,
                      struct error *error)
{
    const struct probe_type *type = probe->type;
    const struct probe_options *options = probe->options;
    int result;

    if (!options->enabled[signal] || (signal == SIGNAL_SYSCALLS && !options->syscalls))
        return error_set(error, -ECANCELED, SWITCHED_OFF);
    if ((result = kernel_check_needs(btf, type->needs, error)) < 0 ||
        (result = kernel_check_needs(btf, common_needs, error)) < 0 ||
        (type->needs_net_admin && (result = require_capability(CAP_NET_ADMIN, error)) < 0))
        return result;
    if (type->open(probe, btf) < 0)
        return error_no_memory(error);
    probe->loader.config->slow_ns = options->slow_ns[signal];
    probe->loader.config->event_interval_ns = options->event_interval_ns;
    loader_size_map(&probe->loader, "events", type->ring_size);
    loader_size_map(&probe->loader, "tallies", type->tallies_per_cgroup * options->max_cgroups);
    loader_size_map(&probe->loader, "parties", type->parties_per_cgroup * options->max_cgroups);
    return 0;
}

static int load_probe(struct probe *probe, struct error *error)
{
    int result = loader_load(&probe->loader, probe->options->root, on_record, probe, error);

    if (result == 0 && probe->type->prepare && (result = probe->type->prepare(probe)) < 0)
        error_set(error, result, "cannot prepare the probe's maps: %s", strerror(-result));
    return result;
}

static int start_probe(struct probe *probe, struct error *error)
{
    int result = loader_attach_all(&probe->loader, error);

    if (result == 0 && probe->type->start)
        probe->type->start(probe);
    return result;
}

static void close_probe(struct probe *probe)
{
    if (probe->state)
        probe->type->close(probe);
    probe->state = NULL;
    tallies_forget(probe);
    loader_done(&probe->loader);
}

static void turn_off(struct probes *probes, enum signal_id signal)
{
    close_probe(&probes->each[signal]);
    probes->why_off[signal] = probes->errors[signal].text;
}

/* Apart from the loading, in which libbpf reads a copy of the BTF for itself. */
static int open_all(struct probes *probes, struct error *error)
{
    AUTO(btf__free) struct btf *btf = NULL;
    int result = kernel_btf_load(&btf, error);

    if (result < 0)
        return result;
    struct probe *offcpu = &probes->each[SIGNAL_OFFCPU];
    struct error *why_no_wall = &probes->errors[SIGNAL_WALL];
    offcpu->with_wall = (offcpu->options->enabled[SIGNAL_WALL]
                             ? kernel_check_needs(btf, wall_needs, why_no_wall)
                             : error_set(why_no_wall, -ECANCELED, SWITCHED_OFF)) == 0;
    for (int i = 0; i < SIGNAL_COUNT; i++)
        if (types[i] && open_probe(&probes->each[i], i, btf, &probes->errors[i]) < 0)
            turn_off(probes, i);
    return 0;
}

static void load_or_turn_off(struct probes *probes, enum signal_id signal)
{
    if (probes->each[signal].loader.skeleton &&
        load_probe(&probes->each[signal], &probes->errors[signal]) < 0)
        turn_off(probes, signal);
}

static void *load_offcpu(void *probes)
{
    load_or_turn_off(probes, SIGNAL_OFFCPU);
    return NULL;
}

/* The off-CPU object takes as long as all the others, and loading two at once twice the memory. */
static void load_all(struct probes *probes, bool in_a_hurry)
{
    pthread_t helper;
    bool has_helper = in_a_hurry && pthread_create(&helper, NULL, load_offcpu, probes) == 0;

    for (int i = 0; i < SIGNAL_COUNT; i++)
        if (i != SIGNAL_OFFCPU || !has_helper)
            load_or_turn_off(probes, i);
    if (has_helper)
        pthread_join(helper, NULL);
}

static void settle_wall(struct probes *probes)
{
    bool was_on = probes->each[SIGNAL_OFFCPU].with_wall;

    if (was_on && probes->why_off[SIGNAL_OFFCPU])
        probes->errors[SIGNAL_WALL] = probes->errors[SIGNAL_OFFCPU];
    if (!was_on || probes->why_off[SIGNAL_OFFCPU])
        turn_off(probes, SIGNAL_WALL);
}

static void settle_gpus(struct probes *probes)
{
    const struct probe *offcpu = &probes->each[SIGNAL_OFFCPU];

    error_set(&probes->errors[SIGNAL_GPU], -ECANCELED, "%s",
              !offcpu->options->enabled[SIGNAL_GPU]
                  ? SWITCHED_OFF
                  : "it needs offcpu, to know whose a process is");
    turn_off(probes, SIGNAL_GPU);
}

static void read_gpus(struct probes *probes, uint64_t wait_ns)
{
    if (!probes->gpus.sampler)
        return;
    int result = gpu_sampler_check(probes->gpus.sampler, wait_ns, &probes->errors[SIGNAL_GPU]);
    probes->why_off[SIGNAL_GPU] = result < 0 ? probes->errors[SIGNAL_GPU].text : NULL;
    probes->has_nvml = result != -ENOENT;
    gpu_read(&probes->gpus, &probes->each[SIGNAL_OFFCPU]);
}

void probes_start_gpus(struct probes *probes, uint64_t wait_ns)
{
    const struct probe *offcpu = &probes->each[SIGNAL_OFFCPU];

    if (!offcpu->loader.skeleton || !offcpu->options->enabled[SIGNAL_GPU])
        return;
    if (gpu_sampler_start(&probes->gpus.sampler) < 0)
        error_no_memory(&probes->errors[SIGNAL_GPU]);
    read_gpus(probes, wait_ns);
}

void probes_want_gpus(struct probes *probes, bool are_wanted)
{
    if (probes->gpus.sampler)
        gpu_sampler_want(probes->gpus.sampler, are_wanted);
}

bool probes_expect(const struct probes *probes, enum signal_id signal)
{
    const struct probe_options *options = probes->each[signal].options;

    return signal == SIGNAL_GPU ? probes->has_nvml
                                : signal < (int)USUAL_SIGNALS || (options && options->syscalls);
}

int probes_check_host(struct error *error)
{
    loader_route_libbpf_log();
    return require_capability(CAP_BPF, error) ?: require_capability(CAP_PERFMON, error)
                                              ?: kernel_btf_load(NULL, error);
}

bool probes_kernel_is_too_old(void)
{
    AUTO(btf__free) struct btf *btf = NULL;
    struct error error;

    return kernel_btf_load(&btf, &error) == 0 && kernel_check_needs(btf, common_needs, &error) < 0;
}

int probes_start(const struct probe_options *options, struct probes **ret_probes,
                 struct error *error)
{
    AUTO(probes_free) struct probes *probes = calloc(1, sizeof(*probes));

    if (!probes)
        return error_no_memory(error);
    for (int i = 0; i < SIGNAL_COUNT; i++)
        probes->each[i] =
            (struct probe){.type = types[i], .options = options, .peer_names = &probes->peer_names};
    int result = probes_check_host(error) ?: open_all(probes, error);
    if (result < 0)
        return result;
    load_all(probes, options->a_job_waits);
    for (int i = 0; i < SIGNAL_COUNT; i++)
        if (probes->each[i].loader.skeleton &&
            start_probe(&probes->each[i], &probes->errors[i]) < 0)
            turn_off(probes, i);
    settle_wall(probes);
    settle_gpus(probes);
    malloc_trim(0);
    *ret_probes = TAKE(probes);
    return 0;
}

int probes_new_off(const struct error *why, struct probes **ret_probes)
{
    struct probes *probes = calloc(1, sizeof(*probes));

    if (!probes)
        return -ENOMEM;
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        probes->errors[i] = *why;
        probes->why_off[i] = probes->errors[i].text;
    }
    *ret_probes = probes;
    return 0;
}

void probes_free(struct probes *probes)
{
    /* Backwards: the kernel waits for a grace period if a tracepoint loses its first hook first. */
    for (int i = SIGNAL_COUNT - 1; probes && i >= 0; i--)
        close_probe(&probes->each[i]);
    if (probes) {
        peer_names_done(&probes->peer_names);
        gpu_reader_done(&probes->gpus);
    }
    free(probes);
}

static bool is_permitted(int result)
{
    return result != -EPERM && result != -EACCES;
}

static bool can_be_read(const struct loader *loader)
{
    /* The kernel refuses these options as invalid, but only for a caller who may run programs. */
    LIBBPF_OPTS(bpf_test_run_opts, no_run, .repeat = 1);
    struct bpf_program *program;
    struct tally_key key;

    bpf_object__for_each_program (program, *loader->generic->obj)
        if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT &&
            bpf_program__autoload(program) &&
            !is_permitted(bpf_prog_test_run_opts(bpf_program__fd(program), &no_run)))
            return false;
    return is_permitted(
        bpf_map_get_next_key(bpf_map__fd(loader_map(loader, "tallies")), NULL, &key));
}

bool probes_can_be_read(const struct probes *probes)
{
    for (int i = 0; i < SIGNAL_COUNT; i++)
        if (probes->each[i].loader.skeleton && !can_be_read(&probes->each[i].loader))
            return false;
    return true;
}

const char *const *probes_why_off(const struct probes *probes)
{
    return probes->why_off;
}

int probes_ring_fd(const struct probes *probes, enum signal_id signal)
{
    struct ring_buffer *ring = probes->each[signal].loader.ring;

    return ring ? ring_buffer__epoll_fd(ring) : -1;
}

void probes_read_events(struct probes *probes)
{
    uint64_t cpu_ns = clock_thread_cpu_ns();

    FOR_EACH_RUNNING (probe, probes) {
        ring_buffer__consume(probe->loader.ring);
        uint64_t before_ns = TAKE_OR(cpu_ns, clock_thread_cpu_ns());
        probe->ring_cpu_ns += cpu_ns - before_ns;
    }
}

static bool parties_are_filling(const struct probe *probe)
{
    return *probe->loader.parties_added - probe->parties_read >
           probe->type->parties_per_cgroup * probe->options->max_cgroups / 2;
}

bool probes_tick(struct probes *probes)
{
    bool urgent = false;

    FOR_EACH_RUNNING (probe, probes) {
        probe->ticks++;
        urgent |= (probe->type->tick && probe->type->tick(probe)) || parties_are_filling(probe);
    }
    probes_read_events(probes);
    read_gpus(probes, 0);
    return urgent;
}

void probes_read(struct probes *probes, bool last)
{
    probes_read_events(probes); /* for the names of peers */
    read_gpus(probes, 0);
    FOR_EACH_RUNNING (probe, probes) {
        size_t signal = probe - probes->each;

        if (probe->type->read)
            probe->type->read(probe, last);
        if (tallies_read(probe) == 0)
            probes->last_read_ns[signal] = clock_wall_ns();
        probe->parties_read = *probe->loader.parties_added;
        probes->last_parties[signal] = parties_read(probe);
    }
    probes_read_events(probes);
    FOR_EACH_RUNNING (probe, probes)
        if (probe->type->after_read)
            probe->type->after_read(probe, last);
}

uint64_t probes_kernel_memory(struct probes *probes, unsigned cpus)
{
    uint64_t bytes = 0;

    FOR_EACH_RUNNING (probe, probes)
        bytes += loader_kernel_memory(&probe->loader, cpus);
    return bytes;
}

void probes_next_window(struct probes *probes)
{
    FOR_EACH_RUNNING (probe, probes)
        probe->window++;
}

void probes_stats(const struct probes *probes, enum signal_id signal, struct probe_stats *ret_stats)
{
    const struct probe *probe = &probes->each[signal];
    struct probe_stats stats = {.events_skipped = probe->events_skipped,
                                .last_read_ns = probes->last_read_ns[signal]};

    if (signal == SIGNAL_WALL && !probes->why_off[signal]) {
        wall_stats(&probes->each[SIGNAL_OFFCPU], &stats);
        stats.last_read_ns = probes->last_read_ns[SIGNAL_OFFCPU];
    } else if (probe->loader.skeleton) {
        memcpy(stats.losses, probe->loader.losses, LOSS_COUNT * sizeof(*stats.losses));
        stats.losses[LOSS_COUNT] = loader_missed_runs(&probe->loader);
        stats.lost = stats.losses[LOSS_TALLIES_FULL] + stats.losses[LOSS_TRACKING_FULL] +
                     stats.losses[LOSS_UNMATCHED] + stats.losses[LOSS_COUNT];
    }
    *ret_stats = stats;
}

static struct probe_table describe_table(const struct probes *probes, enum signal_id signal,
                                         const struct bpf_map *map)
{
    struct probe_table table = {.limit = bpf_map__max_entries(map)};
    const char *name = bpf_map__name(map);

    if (strcmp(name, "tallies") == 0) {
        snprintf(table.name, sizeof(table.name), "%s", signal_name(signal));
        table.used = probes->each[signal].tally_count;
    } else if (strcmp(name, "parties") == 0) { /* each reading empties it */
        snprintf(table.name, sizeof(table.name), "%s.names", signal_name(signal));
        table.used = probes->last_parties[signal];
    } else if (strcmp(name, "slot_of_task") == 0) {
        snprintf(table.name, sizeof(table.name), "threads");
        table.used = map_count_entries(map);
    } else {
        snprintf(table.name, sizeof(table.name), "%s.%s", signal_name(signal), name);
        table.used = map_count_entries(map);
    }
    return table;
}

size_t probes_tables(const struct probes *probes, enum signal_id signal,
                     struct probe_table tables[PROBE_MAX_TABLES])
{
    const struct bpf_map *map;
    size_t count = 0;

    if (!probes->each[signal].loader.skeleton)
        return 0;
    /* A map that a probe does not use has one entry. */
    bpf_object__for_each_map (map, *probes->each[signal].loader.generic->obj) {
        if (bpf_map__type(map) == BPF_MAP_TYPE_HASH && bpf_map__max_entries(map) > 1 &&
            count < PROBE_MAX_TABLES)
            tables[count++] = describe_table(probes, signal, map);
    }
    return count;
}

const char *probes_libbpf_version(void)
{
    return libbpf_version_string() + strlen("v");
}
