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

#define MAX_IN_FLIGHT 16384
#define MAX_BIOS_SKIPPED 256

enum note_state { NOTE_SPENT, NOTE_IN_FLIGHT, NOTE_DATA_DONE };

struct note {
    __u64 cgroup; /* 0 when not watched */
    __u64 start_ns;
    __u64 issue_ns;
    __u32 bytes_done;
    __u32 state;
};

/* Bios come from a slab, so addresses recur: a note is overwritten in place and never deleted. */
BPF_TABLE(notes, BPF_MAP_TYPE_LRU_HASH, struct bio *, struct note, MAX_IN_FLIGHT, 0);
/* On a hybrid host: a v1 blkio cgroup, and the v2 cgroup that was last seen with it. */
BPF_TABLE(v1_owners, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 2048, 0);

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
    __u64 id = io_cgroup->kn->id, *known = bpf_map_lookup_elem(&v1_owners, &id);
    if (known ? *known != owner : owner != 0)
        bpf_map_update_elem(&v1_owners, &id, &owner, BPF_ANY);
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
        return owner;
    }
    /* A loop device's worker repeats a request that was counted on the loop device. */
    if (flags & PF_LOCAL_THROTTLE || io_cgroup->level == 0)
        return 0;
    if (!is_v1_group(io_cgroup))
        return watched_id(io_cgroup);
    __u64 id = io_cgroup->kn->id, *known = bpf_map_lookup_elem(&v1_owners, &id);
    return known ? *known : 0;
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

    if (note.cgroup)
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

static __always_inline void record(struct request *request, const struct note *note,
                                   enum block_op op, bool failed, __u64 now)
{
    struct gendisk *disk = request->q->disk;
    struct tally *tally = tally_of(note->cgroup, op, disk->diskseq);
    __u64 duration = elapsed(note->start_ns, now);
    __u64 issue_ns = op == BLOCK_FLUSH ? note->start_ns : issue_time(request, note);
    __u64 queue_ns = MIN(elapsed(note->start_ns, issue_ns), duration);

    if (!tally)
        return;
    if (!tally->label[0])
        copy_comm(tally->label, disk->disk_name);
    tally_add(tally, BLOCK_NS, duration);
    tally_add(tally, BLOCK_BYTES, note->bytes_done);
    if (issue_ns) {
        tally_add(tally, BLOCK_QUEUE_NS, queue_ns);
        tally_add(tally, BLOCK_DEVICE_NS, duration - queue_ns);
    } else {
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
        if (request->start_time_ns > attached_ns && !BPF_CORE_READ(request, end_io))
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
