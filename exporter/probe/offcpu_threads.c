#include "exporter/probe/offcpu_threads.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/probe/wall_threads.h"

#include "bpf/offcpu.skel.h"

/* A younger wait is left to its end, when the kernel can tell its parts apart exactly. */
#define OPEN_WAIT_NS (120 * NS_PER_MS)

/* What has been handed on for one thread. */
struct thread_record {
    struct thread_totals finished;
    uint64_t charged_ns[ROW_COLUMNS]; /* CPU time and each reason, open stretches included */
    uint64_t window;
    uint64_t in_window_ns[ROW_COLUMNS];
    uint64_t classified_since_ns; /* the open wait that the next two describe */
    uint8_t open_reason;
    bool stuck_sent;
};

int offcpu_threads_open(struct offcpu_reader *reader)
{
    reader->records = calloc(reader->slots.capacity, sizeof(*reader->records));
    return reader->records ? 0 : -ENOMEM;
}

void offcpu_threads_adopt(struct probe *probe)
{
    enum { MAX_TASKS = 1 << 20 }; /* a task that exits under the walk can lead it astray */
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;

    for (int step = 0; step < MAX_TASKS; step++)
        if (loader_run(skeleton->progs.rp_adopt, 0) < 0 || !skeleton->bss->inspection.next_task)
            break;
}

uint64_t offcpu_clock_ns(const struct probe *probe)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;

    /* Asking for this thread's CPU time brings its run queue's clock up to date. */
    clock_thread_cpu_ns();
    loader_run(skeleton->progs.rp_read_clock, 0);
    return skeleton->bss->inspection.clock_ns;
}

static const struct wait_evidence *inspect(struct probe *probe, const struct thread_slot *slot)
{
    struct offcpu_reader *reader = probe->state;
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    struct wait_evidence *evidence = &skeleton->bss->inspection.evidence;

    evidence->task = slot->task;
    evidence->state = slot->state;
    kernel_stack_of_waiter(&reader->kernel_stacks, slot->task, evidence->frames);
    loader_run(skeleton->progs.rp_classify, 0);
    if (slot->state < THREAD_SLEEPING) {
        evidence->reason = slot->state == THREAD_QUEUED ? WAIT_RUNQUEUE : WAIT_THROTTLED;
        evidence->fs = FS_NONE;
    }
    return evidence;
}

int offcpu_open_reason(struct probe *probe, uint32_t index, const struct thread_slot *slot)
{
    struct offcpu_reader *reader = probe->state;
    struct thread_record *record = &reader->records[index];
    struct thread_slot after;

    if (record->classified_since_ns == slot->since_ns)
        return record->open_reason;
    if (slot->state == THREAD_SLEEPING && slot->sleep_reason != WAIT_REASONS) {
        record->open_reason = slot->sleep_reason;
    } else {
        record->open_reason = inspect(probe, slot)->reason;
        if (!thread_slots_copy(&reader->slots, index, &after) || after.since_ns != slot->since_ns)
            return -1;
    }
    record->classified_since_ns = slot->since_ns;
    record->stuck_sent = false;
    return record->open_reason;
}

/* By the kernel's own count, so that a switch that was missed adds nothing. */
static uint64_t open_run_ns(const struct probe *probe, const struct thread_slot *slot,
                            uint64_t open_ns)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;

    loader_run(skeleton->progs.rp_read_task, slot->task);
    return MIN(skeleton->bss->inspection.runtime_ns - slot->runtime_ns, open_ns);
}

static void report_stuck(struct probe *probe, const struct thread_slot *slot, uint64_t open_ns,
                         struct measures *measures)
{
    const struct offcpu_bpf *skeleton = probe->loader.skeleton;
    const struct wait_evidence *evidence = inspect(probe, slot);
    struct wait_event wait = {
        .header.cgroup = slot->cgroup,
        .pid = evidence->pid,
        .tid = slot->tid,
        .reason = evidence->reason,
        .fs = evidence->fs,
    };
    struct probe_event event = {
        .end_ns = clock_monotonic_ns(), .duration_ns = open_ns, .severity = open_ns};

    memcpy(wait.comm, slot->comm, sizeof(wait.comm));
    memcpy(wait.frames, evidence->frames, sizeof(wait.frames));
    bpf_map_lookup_elem(bpf_map__fd(skeleton->maps.user_stacks), &slot->task, &wait.user);
    if (wait.reason != WAIT_SLEEP)
        offcpu_add_event(probe, &wait, true, &event, measures);
}

static void add_finished(const struct thread_totals *now, struct thread_totals *before,
                         struct measures *measures)
{
    static const enum total holder_totals[HOLDERS_IN_SLOT] = {
        [HOLDER_NONE] = TOTAL_RUNQUEUE_WAKEUP,
        [HOLDER_OWN_CGROUP] = TOTAL_RUNQUEUE_OWN,
        [HOLDER_KERNEL] = TOTAL_RUNQUEUE_SYSTEM,
        [HOLDER_UNNAMED] = TOTAL_RUNQUEUE_WORKLOADS,
    };

    for (int i = 0; i < HOLDERS_IN_SLOT; i++)
        measures->totals[holder_totals[i]] += now->holder_ns[i] - before->holder_ns[i];
    for (int wait = 0; wait < WAIT_REASONS; wait++) {
        struct histogram histogram = {HISTOGRAM_OFFCPU, reason_names[reason_of_wait[wait]],
                                      .sum_ns = now->wait_ns[wait] - before->wait_ns[wait]};
        uint64_t any = histogram.sum_ns;

        for (int i = 0; wait < COMMON_REASONS && i < BRIEF_BUCKETS; i++)
            any |= histogram.buckets[i] = (__u32)(now->brief[wait][i] - before->brief[wait][i]);
        if (any)
            histograms_add(&measures->histograms, &histogram, NULL);
    }
    *before = *now;
}

/*
 * Hands on what `times` has gained. If an open wait turns out shorter than it was charged (part of
 * it was queueing), the excess is taken off the thread's next waits for that reason.
 */
static void charge(const struct probe *probe, struct thread_record *record,
                   const uint64_t times[ROW_COLUMNS], const struct thread_slot *slot,
                   struct measures *measures)
{
    uint64_t gained[ROW_COLUMNS];
    char name[THREAD_LABEL_SIZE];

    for (int i = 0; i < ROW_COLUMNS; i++) {
        gained[i] = times[i] > record->charged_ns[i] ? times[i] - record->charged_ns[i] : 0;
        record->charged_ns[i] += gained[i];
        measures->totals[TOTAL_CPU_TIME + i] += gained[i];
        record->in_window_ns[i] += gained[i];
    }
    if (measures->totals_only)
        return;
    for (int i = 0; i < STALL_COUNT; i++)
        measures->worst_thread_ns[i] =
            MAX(measures->worst_thread_ns[i], record->in_window_ns[1 + i]);
    wall_label_thread(probe, slot, name);
    measures_add_row(measures, BREAKDOWN_THREADS, name, NULL, gained);
}

static void read_thread(struct probe *probe, uint32_t index, const struct thread_slot *slot,
                        uint64_t now_ns)
{
    struct offcpu_reader *reader = probe->state;
    struct thread_record *record = &reader->records[index];
    struct measures *measures = probe_measures(probe, slot->cgroup);
    uint64_t open_ns = now_ns > slot->since_ns ? now_ns - slot->since_ns : 0;
    uint64_t times[ROW_COLUMNS] = {slot->totals.cpu_ns};

    if (record->window != probe->window) {
        record->window = probe->window;
        record->stuck_sent = false;
        memset(record->in_window_ns, 0, sizeof(record->in_window_ns));
    }
    for (int wait = 0; wait < WAIT_REASONS; wait++)
        times[1 + reason_of_wait[wait]] = slot->totals.wait_ns[wait];
    if (slot->state == THREAD_RUNNING) {
        times[0] += open_run_ns(probe, slot, open_ns);
    } else if (slot->state != THREAD_GONE && open_ns >= OPEN_WAIT_NS &&
               offcpu_open_reason(probe, index, slot) >= 0) {
        times[1 + reason_of_wait[record->open_reason]] += open_ns;
        if (record->open_reason != WAIT_SLEEP && open_ns >= probe->options->stuck_ns &&
            !record->stuck_sent && !measures->totals_only) {
            record->stuck_sent = true;
            report_stuck(probe, slot, open_ns, measures);
        }
    }
    if (memcmp(&slot->totals, &record->finished, sizeof(slot->totals)) != 0)
        add_finished(&slot->totals, &record->finished, measures);
    charge(probe, record, times, slot, measures);
}

void offcpu_threads_read(struct probe *probe)
{
    struct offcpu_reader *reader = probe->state;
    uint64_t now_ns = offcpu_clock_ns(probe);
    struct thread_slot slot;

    thread_slots_extend(&reader->slots);
    for (uint32_t index = 1; index < reader->slots.end; index++) {
        if (!thread_slots_copy(&reader->slots, index, &slot))
            continue;
        read_thread(probe, index, &slot, now_ns);
        if (slot.state == THREAD_GONE) {
            reader->records[index] = (struct thread_record){0};
            thread_slots_release(&reader->slots, index);
            reader->slots_released++;
        }
    }
}
