#include "bpf/block.h"

#include <fcntl.h>

#include "exporter/base/clock.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/probe/tallies.h"

#include "bpf/block.skel.h"

static const struct {
    const char *name;
    enum histogram_kind histogram;
    enum total count, bytes;
    enum disk_column count_column, bytes_column;
} ops[BLOCK_OPS] = {
    [BLOCK_READ] = {"read", HISTOGRAM_READ, TOTAL_BLOCK_READS, TOTAL_BLOCK_READ_BYTES, DISK_READS,
                    DISK_READ_BYTES},
    [BLOCK_WRITE] = {"write", HISTOGRAM_WRITE, TOTAL_BLOCK_WRITES, TOTAL_BLOCK_WRITE_BYTES,
                     DISK_WRITES, DISK_WRITE_BYTES},
    [BLOCK_FLUSH] = {"flush", HISTOGRAM_FLUSH, TOTAL_BLOCK_FLUSHES, TOTAL_BLOCK_WRITE_BYTES,
                     DISK_FLUSHES, DISK_WRITE_BYTES},
};

static const char *disk_type(const char *name)
{
    static const struct {
        const char *prefix, *type;
    } by_name[] = {
        {"nvme", "nvme"}, {"vd", "virtual"},  {"xvd", "virtual"},
        {"loop", "loop"}, {"rbd", "network"}, {"nbd", "network"},
    };
    char path[64], rotational[4];

    for (size_t i = 0; i < ARRAY_SIZE(by_name); i++)
        if (text_starts_with(name, by_name[i].prefix))
            return by_name[i].type;
    snprintf(path, sizeof(path), "/sys/block/%s/queue/rotational", name);
    if (!text_starts_with(name, "sd") ||
        file_read_at(AT_FDCWD, path, rotational, sizeof(rotational)) <= 0)
        return "other";
    return rotational[0] == '1' ? "hdd" : "ssd";
}

static int open_block(struct probe *probe, const struct btf *btf)
{
    struct block_bpf *skeleton = LOADER_OPEN(&probe->loader, block);

    (void)btf;
    if (!skeleton)
        return -ENOMEM;
    bpf_program__set_autoattach(skeleton->progs.rp_blk_issued, false);
    skeleton->bss->attached_ns = UINT64_MAX;
    return 0;
}

static bool tick(struct probe *probe)
{
    struct block_bpf *skeleton = probe->loader.skeleton;
    struct bpf_program *issue_hook = skeleton->progs.rp_blk_issued;
    struct error error;

    if (skeleton->bss->attached_ns == UINT64_MAX)
        skeleton->bss->attached_ns = clock_monotonic_ns() - clock_namespace_offset_ns();
    if (skeleton->bss->needs_issue_hook && !bpf_program__autoattach(issue_hook)) {
        bpf_program__set_autoattach(issue_hook, true);
        if (loader_attach(&probe->loader, issue_hook, &error) < 0)
            log_warn("block: queue time is not measured on some disks: %s", error.text);
    }
    return false;
}

static void on_tally(struct probe *probe, const struct tally_key *key, const struct tally *growth,
                     struct measures *measures)
{
    const __u64 *values = growth->values;
    uint64_t *totals = measures->totals;
    uint64_t time_ns = values[BLOCK_QUEUE_NS] + values[BLOCK_DEVICE_NS] + values[BLOCK_UNSPLIT_NS];
    uint64_t row[ROW_COLUMNS] = {[DISK_TIME] = time_ns, [DISK_QUEUE] = values[BLOCK_QUEUE_NS]};
    char disk[COMM_SIZE + 1];

    (void)probe;
    text_clean(disk, sizeof(disk), growth->label, COMM_SIZE);
    const char *type = disk_type(disk);
    uint64_t count = tally_add_histogram(
        growth,
        (struct histogram){ops[key->kind].histogram, type, time_ns, .amount = values[BLOCK_BYTES]},
        measures);

    totals[ops[key->kind].count] += count;
    totals[ops[key->kind].bytes] += values[BLOCK_BYTES];
    totals[TOTAL_BLOCK_TIME] += time_ns;
    totals[TOTAL_BLOCK_QUEUE_TIME] += values[BLOCK_QUEUE_NS];
    totals[TOTAL_BLOCK_DEVICE_TIME] += values[BLOCK_DEVICE_NS];
    totals[TOTAL_BLOCK_ERRORS] += values[BLOCK_ERRORS];
    row[ops[key->kind].count_column] = count;
    row[ops[key->kind].bytes_column] = values[BLOCK_BYTES];
    measures_add_row(measures, BREAKDOWN_DISKS, disk, type, row);
}

static void on_event(struct probe *probe, const void *record, struct probe_event *event,
                     struct measures *measures)
{
    const struct block_event *request = record;
    char disk[COMM_SIZE + 1];

    (void)probe;
    event->name = request->failed ? "runprobe.block.error" : "runprobe.block.slow";
    text_clean(disk, sizeof(disk), request->disk, COMM_SIZE);
    probe_event_set_string(event, "system.device", disk);
    probe_event_set_string(event, "runprobe.device.type", disk_type(disk));
    probe_event_set_string(event, "runprobe.block.operation", ops[request->op].name);
    if (request->op != BLOCK_FLUSH)
        probe_event_set_string(event, "disk.io.direction", ops[request->op].name);
    probe_event_set_int(event, "runprobe.block.bytes", request->bytes);
    if (request->split_known)
        probe_event_set_seconds(event, "runprobe.block.queue_s", request->queue_ns);
    measures_add_event(measures, event);
}

const struct probe_type block_probe = {
    .needs =
        (const struct kernel_need[]){
            {"gendisk", "diskseq", FIX_NEWER_KERNEL},
            {"bio", "bi_blkg", "use a kernel built with CONFIG_BLK_CGROUP=y"},
            {0},
        },
    .ring_size = 64 * 1024,
    .tallies_per_cgroup = 1.5F,
    .event_size = sizeof(struct block_event),
    .open = open_block,
    .on_tally = on_tally,
    .on_event = on_event,
    .tick = tick,
};
