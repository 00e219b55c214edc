#include "exporter/probe/offcpu_events.h"
#include "exporter/probe/offcpu_threads.h"
#include "exporter/probe/tallies.h"
#include "exporter/probe/wall.h"

#include "bpf/offcpu.skel.h"

static int open_offcpu(struct probe *probe, const struct btf *btf)
{
    struct offcpu_bpf *skeleton = LOADER_OPEN(&probe->loader, offcpu);
    uint32_t threads = probe->options->max_threads;

    if (!skeleton)
        return -ENOMEM;
    skeleton->rodata->offcpu_config = (struct offcpu_config){
        .has_prev_state = kernel_tracepoint_arguments(btf, "sched_switch") >= 4,
        .user_stacks = probe->options->user_stacks,
        /* It came with the atomic exchange for arm64. */
        .fences = kernel_has(btf, "aarch64_insn_gen_atomic_ld_op", NULL),
    };
    loader_size_map(&probe->loader, "slots", threads + 1);
    loader_size_map(&probe->loader, "slot_of_task", threads);
    loader_size_map(&probe->loader, "free_slots", threads);
    loader_size_map(&probe->loader, "user_stacks", probe->options->user_stacks ? threads : 1);
    wall_configure(probe, btf);
    return 0;
}

static int prepare(struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    struct offcpu_reader *reader = probe->state = calloc(1, sizeof(*reader));

    if (!reader)
        return -ENOMEM;
    reader->kernel_stacks.skeleton = skeleton;
    return thread_slots_open(&reader->slots, bpf_map__fd(skeleton->maps.slots),
                             bpf_map__fd(skeleton->maps.free_slots),
                             bpf_map__max_entries(skeleton->maps.slots))
               ?: offcpu_threads_open(reader) ?: wall_open(probe);
}

static void close_offcpu(struct probe *probe)
{
    struct offcpu_reader *reader = probe->state;

    wall_close(reader->wall);
    thread_slots_done(&reader->slots);
    kernel_stacks_done(&reader->kernel_stacks);
    free(reader->records);
    free(reader);
}

/* Slots of threads that are gone are free again only once they have been read. */
static bool tick(struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    const struct offcpu_reader *reader = probe->state;

    offcpu_add_named_events(probe, false);
    wall_tick(probe);
    return skeleton->bss->slots_retired > reader->slots_released + reader->slots.capacity / 16;
}

static void read_threads(struct probe *probe, bool last)
{
    (void)last;
    wall_read(probe); /* first, as the other frees slots, and names threads by what this finds */
    offcpu_threads_read(probe);
}

/* The time of these waits comes from the threads' slots. */
static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    (void)probe;
    tally_add_histogram(
        growth,
        (struct histogram){HISTOGRAM_OFFCPU, .label = reason_names[reason_of_wait[key->kind]]},
        measures);
    if (key->detail != FS_NONE)
        measures_add_row(measures, BREAKDOWN_FILESYSTEMS, remote_fs_names[key->detail], NULL,
                         (uint64_t[ROW_COLUMNS]){growth->values[0]});
}

static void on_event(struct probe *probe, const void *record, struct probe_event *event,
                     struct measures *measures)
{
    offcpu_add_event(probe, record, false, event, measures);
}

const struct probe_type offcpu_probe = {
    .needs =
        (const struct kernel_need[]){
            {"task_struct", "__state", FIX_NEWER_KERNEL},
            {"sched_info", "last_queued", "use a kernel built with CONFIG_TASK_DELAY_ACCT=y"},
            {"cfs_rq", "rq", "use a kernel built with CONFIG_FAIR_GROUP_SCHED=y"},
            {"cfs_rq", "throttled_clock_pelt_time",
             "use an up-to-date kernel built with CONFIG_CFS_BANDWIDTH=y"},
            {0},
        },
    .ring_size = 256 * 1024,
    .tallies_per_cgroup = 2,
    .parties_per_cgroup = 2,
    .event_size = sizeof(struct wait_event),
    .open = open_offcpu,
    .on_tally = on_tally,
    .on_event = on_event,
    .on_party = offcpu_on_holder,
    .prepare = prepare,
    .start = offcpu_threads_adopt,
    .tick = tick,
    .read = read_threads,
    .after_read = offcpu_add_named_events,
    .close = close_offcpu,
};
