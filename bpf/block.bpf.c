/*
 * Block requests, from their making to their last completion. The owner is decided when a request
 * is made, while the submitter may still be the current task, and noted under its first bio.
 * Merges, splits and requeues therefore count once, as they do in /proc/diskstats.
 *
 * Blind spots: devices that take bios without requests (zram, pmem), time spent in device mapper
 * or an I/O limit above the disk, and writeback where the io controller is off or on cgroup v1.
 */
#include "bpf/block.h"
#include "bpf/tally.bpf.h"

#define MAX_IN_FLIGHT 12288
#define MAX_BIOS_SKIPPED 256
#define CACHE_SIZE 256

enum note_state { NOTE_SPENT, NOTE_IN_FLIGHT, NOTE_DATA_DONE };

struct note {
    __u64 cgroup;   /* 0 when not watched */
    __u64 start_ns; /* 0 when the request has its own */
    __u64 issue_ns;
    __u32 bytes_done;
    __u32 state;
};

/* Bios come from a slab, so addresses recur: a note is overwritten in place and never deleted. */
BPF_TABLE(notes, BPF_MAP_TYPE_LRU_HASH, struct bio *, struct note, MAX_IN_FLIGHT, 0);
/* On a hybrid host: a v1 blkio cgroup, and the v2 cgroup that was last seen with it. */
BPF_TABLE(v1_owners, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 2048, 0);

/* Each saves a request a lookup or a clock reading. An entry is one word, so it needs no lock. */
static __u64 recent_v1_owners[CACHE_SIZE] __attribute__((aligned(64)));
static __u64 disks_that_stamp[CACHE_SIZE] __attribute__((aligned(64)));

/* A watched task has done I/O under an io cgroup that is not watched. */
static __u64 groups_hide_owners;
__u64 attached_ns;
/* Tells user space to attach the issue hook, which most queues make needless. */
__u64 needs_issue_hook;

static __always_inline struct cgroup *io_cgroup_of(struct task_struct *task)
{
    __u32 io = bpf_core_enum_value(enum cgroup_subsys_id, io_cgrp_id);
    struct cgroup_subsys_state **states = task->cgroups->subsys;

    barrier_var(states);
    return states[io]->cgroup;
}

static __always_inline bool is_v1_group(struct cgroup *io_cgroup)
{
    return io_cgroup->level > 0 && io_cgroup->root->hierarchy_id != 0;
}

static __always_inline void remember_v1_owner(struct cgroup *io_cgroup, __u64 owner)
{
    if (!is_v1_group(io_cgroup))
        return;
    __u64 id = io_cgroup->kn->id, pair = id << 32 ^ owner;
    __u64 *recent = &recent_v1_owners[id % CACHE_SIZE];
    if (*recent == pair)
        return;
    *recent = pair;
    __u64 *known = bpf_map_lookup_elem(&v1_owners, &id);
    if (known ? *known != owner : owner != 0)
        bpf_map_update_elem(&v1_owners, &id, &owner, BPF_ANY);
}

static __always_inline __u64 owner_of_group(struct cgroup *io_cgroup)
{
    if (io_cgroup->level == 0)
        return 0;
    if (!is_v1_group(io_cgroup))
        return watched_id(io_cgroup);
    __u64 id = io_cgroup->kn->id, *known = bpf_map_lookup_elem(&v1_owners, &id);
    return known ? *known : 0;
}

static __always_inline __u64 owner_of(struct bio *bio)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct cgroup *io_cgroup = bio->bi_blkg->blkcg->css.cgroup;
    __u32 flags = task->flags;

    /* The submitter's own I/O: its cgroup is right even where the io controller stops above it. */
    if (!(flags & PF_KTHREAD) && io_cgroup_of(task)->kn->id == io_cgroup->kn->id) {
        __u64 owner = watched_id(task->cgroups->dfl_cgrp);
        remember_v1_owner(io_cgroup, owner);
        if (owner && !groups_hide_owners && !is_v1_group(io_cgroup) && !owner_of_group(io_cgroup))
            groups_hide_owners = true;
        return owner;
    }
    /* A loop device's worker repeats a request that was counted on the loop device. */
    return flags & PF_LOCAL_THROTTLE ? 0 : owner_of_group(io_cgroup);
}

static __always_inline void put_note(struct bio *bio, const struct note *note)
{
    struct note *old = bpf_map_lookup_elem(&notes, &bio);

    if (old)
        *old = *note;
    else if (bpf_map_update_elem(&notes, &bio, note, BPF_ANY) && note->cgroup)
        count_loss(LOSS_TRACKING_FULL);
}

static __always_inline int note_first_bio(struct bio *bio)
{
    struct note note = {.cgroup = owner_of(bio), .state = NOTE_IN_FLIGHT};
    __u64 disk = bio->bi_bdev->bd_disk->diskseq;

    if (note.cgroup && disks_that_stamp[disk % CACHE_SIZE] != disk)
        note.start_ns = bpf_ktime_get_ns();
    put_note(bio, &note);
    return 0;
}

SEC("tp_btf/block_getrq")
int rp_blk_made(__u64 *ctx)
{
    return note_first_bio((struct bio *)ctx[0]);
}

SEC("tp_btf/block_bio_frontmerge")
int rp_blk_merged(__u64 *ctx)
{
    return note_first_bio((struct bio *)ctx[0]);
}

/* Bios that a limit holds back are submitted by a worker, so learn their owner beforehand. */
SEC("tp_btf/cgroup_attach_task")
int rp_blk_moved(__u64 *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx[2];

    remember_v1_owner(io_cgroup_of(task), watched_id(task->cgroups->dfl_cgrp));
    return 0;
}

SEC("tp_btf/block_rq_issue")
int rp_blk_issued(__u64 *ctx)
{
    struct request *request = (struct request *)ctx[0];
    struct bio *bio = request->bio;
    struct note *note = bpf_map_lookup_elem(&notes, &bio);

    if (note && note->cgroup)
        note->issue_ns = bpf_ktime_get_ns();
    return 0;
}

/* After a partial completion the request starts at a later bio. */
static __noinline void move_note(struct note *note, struct bio *first, __u32 bytes)
{
    struct bio *bio = first;

    for (int i = 0; bio && i < MAX_BIOS_SKIPPED; i++) {
        __u32 size = BPF_CORE_READ(bio, bi_iter.bi_size);
        if (bytes < size) {
            struct note moved = *note;
            note->state = NOTE_SPENT;
            put_note(bio, &moved);
            return;
        }
        bytes -= size;
        bio = BPF_CORE_READ(bio, bi_next);
    }
}

/* When the driver last got the request, or 0 if that is not known. */
static __always_inline __u64 issue_time(struct request *request, const struct note *note)
{
    __u64 stamped =
        bpf_core_field_exists(request->io_start_time_ns) ? request->io_start_time_ns : 0;

    barrier_var(stamped); /* or one instruction would load both, which the verifier refuses */
    return stamped ?: note->issue_ns;
}

/* When the request was made. A disk's statistics can be switched off while it is in flight. */
static __always_inline __u64 start_time(struct request *request, const struct note *note, __u64 now)
{
    __u64 disk = request->q->disk->diskseq, *learnt = &disks_that_stamp[disk % CACHE_SIZE];
    __u64 stamped = request->part ? request->start_time_ns : 0;

    barrier_var(stamped);
    if ((*learnt == disk) != (stamped != 0))
        *learnt = stamped ? disk : 0;
    if (!note->start_ns && !stamped)
        count_loss(LOSS_UNMATCHED);
    return note->start_ns ?: stamped ?: now;
}

static __always_inline void record(struct request *request, const struct note *note,
                                   enum block_op op, bool failed, __u64 now)
{
    struct gendisk *disk = request->q->disk;
    struct tally *tally = tally_of(note->cgroup, op, disk->diskseq);
    __u64 start_ns = start_time(request, note, now), duration = elapsed(start_ns, now);
    __u64 issue_ns = op == BLOCK_FLUSH ? start_ns : issue_time(request, note);
    __u64 queue_ns = MIN(elapsed(start_ns, issue_ns), duration);

    if (!tally)
        return;
    if (!tally->label[0])
        copy_comm(tally->label, disk->disk_name);
    tally_add(tally, BLOCK_BYTES, note->bytes_done);
    if (queue_ns)
        tally_add(tally, BLOCK_QUEUE_NS, queue_ns);
    if (issue_ns) {
        tally_add(tally, BLOCK_DEVICE_NS, duration - queue_ns);
    } else {
        tally_add(tally, BLOCK_UNSPLIT_NS, duration);
        needs_issue_hook = 1;
    }
    if (failed)
        tally_add(tally, BLOCK_ERRORS, 1);
    tally_sample(tally, duration);
    if (duration < config.slow_ns && !failed)
        return;

    struct block_event *event = event_begin(tally, note->cgroup, duration, sizeof(*event));
    if (!event)
        return;
    copy_comm(event->disk, tally->label);
    event->queue_ns = queue_ns;
    event->split_known = issue_ns != 0;
    event->bytes = note->bytes_done;
    event->op = op;
    event->failed = failed;
    event_submit(event);
}

SEC("tp_btf/block_rq_complete")
int rp_blk_done(__u64 *ctx)
{
    struct request *request = (struct request *)ctx[0];
    struct bio *bio = request->bio;
    __u32 op = request->cmd_flags & REQ_OP_MASK, bytes = ctx[2], left = request->__data_len;

    if (!bio || op > REQ_OP_WRITE)
        return 0;
    struct note *note = bpf_map_lookup_elem(&notes, &bio);
    if (!note) {
        /* A request with its own end_io is a stacking driver's clone, made with no hook. */
        if (request->start_time_ns > attached_ns && !BPF_CORE_READ(request, end_io) &&
            (groups_hide_owners || owner_of_group(request->bio->bi_blkg->blkcg->css.cgroup)))
            count_loss(LOSS_UNMATCHED);
        return 0;
    }
    if (note->state == NOTE_SPENT || (note->state == NOTE_DATA_DONE && left))
        return 0;
    note->bytes_done += MIN(bytes, left);
    if (bytes < left) {
        move_note(note, bio, bytes);
        return 0;
    }
    if (!note->cgroup)
        return 0;

    /* A write that needs a cache flush completes again, with no bytes, once that is done. */
    __u64 now = bpf_ktime_get_ns();
    record(request, note, left ? op : BLOCK_FLUSH, (__u8)ctx[1] != 0, now);
    note->state = left && op == REQ_OP_WRITE ? NOTE_DATA_DONE : NOTE_SPENT;
    note->start_ns = now;
    note->bytes_done = 0;
    return 0;
}
