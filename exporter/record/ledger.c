#include "exporter/record/ledger.h"

#include <errno.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/record/account.h"

/* A pod's cgroup empties and the API reports its end at about the same time, in either order. */
#define END_PATIENCE_NS (3 * NS_PER_S)
/* Sockets and writeback outlive their processes. */
#define LINGER_NS (60 * NS_PER_S)
#define CLOCK_STEP_NS NS_PER_S
#define NAME_PATIENCE_NS (600 * NS_PER_S)

struct entry {
    char pod[POD_UID_SIZE];
    uint64_t cgroup;
    struct part *parts;
    struct measures unlabelled; /* not yet in the metrics */
    bool named, is_run;
    bool overdue; /* a window went by before the pod had a name */
    bool last_sent, reason_sent;
    uint64_t first_seen_ns, ending_since_ns;
    struct instant window_start;
    uint64_t recording, sequence;
    uint64_t lost_before[SIGNAL_COUNT];
    UT_hash_handle hh;
};

struct ledger {
    struct ledger_options options;
    struct entry *entries;
    struct measures system, unknown;
    struct instant last_step, window_start;
    uint64_t lost[SIGNAL_COUNT], lost_before_window[SIGNAL_COUNT];
    struct ledger_stats stats;
};

/* What is known of an entry's pod at one step. */
struct pod_status {
    const struct pod_identity *pod;
    uint64_t emptied_ns;
};

int ledger_new(const struct ledger_options *options, struct instant now, struct ledger **ret_ledger)
{
    struct ledger *ledger = malloc(sizeof(*ledger));

    if (!ledger)
        return -ENOMEM;
    *ledger = (struct ledger){*options, .system.totals_only = true, .unknown.totals_only = true,
                              .last_step = now, .window_start = now};
    *ret_ledger = ledger;
    return 0;
}

static void remove_entry(struct ledger *ledger, struct entry *entry)
{
    HASH_DEL(ledger->entries, entry);
    account_free(&entry->parts);
    measures_done(&entry->unlabelled);
    free(entry);
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    while (ledger->entries)
        remove_entry(ledger, ledger->entries);
    measures_done(&ledger->system);
    measures_done(&ledger->unknown);
    free(ledger);
}

static struct instant instant_at(struct instant reference, uint64_t monotonic_ns)
{
    return (struct instant){monotonic_ns,
                            reference.wall_ns + monotonic_ns - reference.monotonic_ns};
}

/* It only lingers: its pod has ended, and all that was measured has been handed on. */
static bool is_spent(const struct entry *entry)
{
    for (const struct part *part = entry->parts; part; part = part->next)
        if (!measures_empty(&part->inbox) || !measures_empty(&part->window))
            return false;
    return entry->named && entry->ending_since_ns && (entry->reason_sent || !entry->is_run) &&
           measures_empty(&entry->unlabelled);
}

static bool make_room(struct ledger *ledger)
{
    if (HASH_COUNT(ledger->entries) < ledger->options.max_pods)
        return true;
    for (struct entry *entry = ledger->entries; entry; entry = entry->hh.next) {
        if (is_spent(entry)) {
            remove_entry(ledger, entry);
            return true;
        }
    }
    return false;
}

static struct entry *add_entry(struct ledger *ledger, const struct owner *owner)
{
    struct entry *entry = make_room(ledger) ? calloc(1, sizeof(*entry)) : NULL;

    if (!entry)
        return NULL;
    TEXT_COPY(entry->pod, owner->pod);
    entry->unlabelled.totals_only = true;
    entry->first_seen_ns = ledger->last_step.monotonic_ns;
    entry->window_start =
        instant_at(ledger->window_start, MAX(owner->created_ns, ledger->window_start.monotonic_ns));
    entry->recording = ledger->options.seed++;
    bool is_new = owner->created_ns > ledger->last_step.monotonic_ns;
    memcpy(entry->lost_before, is_new ? ledger->lost : ledger->lost_before_window,
           sizeof(ledger->lost));
    HASH_ADD_STR(ledger->entries, pod, entry);
    if (entry->hh.tbl)
        return entry;
    free(entry);
    return NULL;
}

struct measures *ledger_inbox(struct ledger *ledger, const struct owner *owner)
{
    struct entry *entry = NULL;

    if (!owner || !owner->pod[0])
        return owner ? &ledger->system : &ledger->unknown;
    HASH_FIND_STR(ledger->entries, owner->pod, entry);
    entry = entry ?: add_entry(ledger, owner);
    struct part *part =
        entry ? account_part(&entry->parts, owner->container, owner->container_cgroup) : NULL;
    if (!part) {
        ledger->stats.refused++;
        return &ledger->unknown;
    }
    entry->cgroup = owner->pod_cgroup;
    part->inbox.totals_only = entry->named && !entry->is_run;
    return &part->inbox;
}

static struct pod_status look_up(const struct ledger *ledger, struct entry *entry,
                                 struct instant now)
{
    const struct ledger_sources *sources = &ledger->options.sources;
    struct pod_status status = {sources->find_pod(sources->context, entry->pod),
                                sources->emptied_ns(sources->context, entry->cgroup)};

    entry->named |= status.pod != NULL;
    entry->is_run = status.pod && status.pod->run.id[0];
    if (!status.emptied_ns && !(status.pod && status.pod->ended)) {
        entry->ending_since_ns = 0;
        entry->last_sent = entry->reason_sent = false;
    } else if (!entry->ending_since_ns) {
        entry->ending_since_ns = MIN(status.emptied_ns ?: UINT64_MAX, now.monotonic_ns);
    }
    return status;
}

static bool has_ended(const struct entry *entry, const struct pod_status *status,
                      struct instant now)
{
    return entry->ending_since_ns && ((status->emptied_ns && status->pod && status->pod->ended) ||
                                      now.monotonic_ns - entry->ending_since_ns >= END_PATIENCE_NS);
}

static bool is_due(const struct entry *entry, const struct pod_status *status, struct instant now)
{
    if (!entry->is_run)
        return false;
    if (!has_ended(entry, status, now))
        return entry->overdue && !entry->ending_since_ns;
    return !entry->last_sent || (status->pod->ended && !entry->reason_sent);
}

bool ledger_has_window_due(struct ledger *ledger, enum ledger_scope scope, struct instant now)
{
    for (struct entry *entry = ledger->entries; entry; entry = entry->hh.next) {
        if (scope == LEDGER_WAITING_PODS && !entry->ending_since_ns && !entry->overdue)
            continue;
        struct pod_status status = look_up(ledger, entry, now);
        if (is_due(entry, &status, now))
            return true;
    }
    return false;
}

static void flush_metrics(struct ledger *ledger, const char *namespace, const char *workload_class,
                          struct measures *measures)
{
    series_table_add(ledger->options.series, namespace, workload_class, measures,
                     ledger->last_step.wall_ns);
    measures_done(measures);
}

/* True if the open window has anything in it. */
static bool empty_inboxes(const struct ledger *ledger, struct entry *entry, bool reread_limits)
{
    const struct ledger_sources *sources = &ledger->options.sources;
    bool may_be_run = entry->is_run || !entry->named, has_measures = false;

    for (struct part *part = entry->parts; part; part = part->next) {
        measures_merge(&entry->unlabelled, &part->inbox);
        if (may_be_run) {
            measures_merge(&part->window, &part->inbox);
            bool is_first = !part->limits.known;
            if (reread_limits || is_first)
                sources->read_limits(sources->context, part->cgroup, &part->limits);
            if (is_first)
                part->cpu_cores_at_start = part->limits.cpu_cores;
        }
        has_measures |= !measures_empty(&part->window);
        measures_done(&part->inbox);
    }
    if (!may_be_run)
        account_free(&entry->parts);
    return has_measures;
}

/*
 * Costs rest on a window's length, so it must hold across a step of the wall clock. A step forward
 * leaves a gap. Windows must not overlap, so after a step back they run 1% short until they meet
 * it.
 */
static void keep_length(struct instant *start, struct instant *end)
{
    uint64_t length_ns = end->monotonic_ns - start->monotonic_ns;

    if (end->wall_ns > start->wall_ns + length_ns + CLOCK_STEP_NS)
        start->wall_ns = end->wall_ns - MAX(length_ns, NS_PER_US);
    end->wall_ns = MAX(end->wall_ns, start->wall_ns + MAX(length_ns - length_ns / 100, NS_PER_US));
}

static void close_window(struct ledger *ledger, struct entry *entry,
                         const struct pod_status *status, bool last, struct instant now)
{
    uint64_t end_ns = MIN(status->emptied_ns ?: UINT64_MAX, now.monotonic_ns);
    struct instant end = instant_at(now, MAX(end_ns, entry->window_start.monotonic_ns));

    keep_length(&entry->window_start, &end);
    struct window window = {
        .pod = status->pod,
        .start_ns = entry->window_start.wall_ns,
        .end_ns = end.wall_ns,
        .wall_offset_ns = end.wall_ns - end.monotonic_ns,
        .recording = entry->recording,
        .sequence = entry->sequence++,
        .last = last,
    };
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        window.lost[i] = ledger->lost[i] - entry->lost_before[i];
        entry->lost_before[i] = ledger->lost[i];
    }
    account_close(&entry->parts, &window);
    ledger->options.emit(ledger->options.emit_context, &window);
    measures_done(&window.measures);
    entry->window_start = end;
    entry->overdue = false;
    entry->last_sent = last;
    entry->reason_sent = last && status->pod->ended;
}

static void step_entry(struct ledger *ledger, struct entry *entry, enum ledger_step step,
                       struct instant now)
{
    struct pod_status status = look_up(ledger, entry, now);
    bool due = is_due(entry, &status, now), boundary = step != LEDGER_SETTLE;
    bool last = has_ended(entry, &status, now) || (step == LEDGER_FINISH && entry->ending_since_ns);
    bool expired = status.emptied_ns && now.monotonic_ns - entry->ending_since_ns >=
                                            (entry->named ? LINGER_NS : NAME_PATIENCE_NS);
    bool has_measures = empty_inboxes(ledger, entry, due || boundary);

    if (status.pod)
        flush_metrics(ledger, status.pod->namespace, status.pod->workload_class,
                      &entry->unlabelled);
    else if (step == LEDGER_FINISH || expired ||
             now.monotonic_ns - entry->first_seen_ns >= ledger->options.label_patience_ns)
        flush_metrics(ledger, "", "unknown", &entry->unlabelled);

    /* An empty pod that has not ended yet keeps its window open, to become the last. */
    bool worth_closing = last ? has_measures || !entry->last_sent : !status.emptied_ns;
    if (entry->is_run && (due || ((boundary || expired) && worth_closing)))
        close_window(ledger, entry, &status, last, now);
    entry->overdue |= boundary && !entry->named;
    if (expired) {
        ledger->stats.pods_never_named += !entry->named;
        remove_entry(ledger, entry);
    }
}

void ledger_step(struct ledger *ledger, enum ledger_step step, const uint64_t lost[SIGNAL_COUNT],
                 struct instant now)
{
    struct entry *entry, *next;

    memcpy(ledger->lost, lost, sizeof(ledger->lost));
    HASH_ITER (hh, ledger->entries, entry, next)
        step_entry(ledger, entry, step, now);
    flush_metrics(ledger, "", "system", &ledger->system);
    flush_metrics(ledger, "", "unknown", &ledger->unknown);
    ledger->last_step = now;
    if (step == LEDGER_SETTLE)
        return;
    ledger->window_start = now;
    memcpy(ledger->lost_before_window, lost, sizeof(ledger->lost));
}

bool ledger_has_live_run(const struct ledger *ledger)
{
    for (const struct entry *entry = ledger->entries; entry; entry = entry->hh.next)
        if (entry->is_run && !entry->ending_since_ns)
            return true;
    return false;
}

void ledger_stats(const struct ledger *ledger, struct ledger_stats *ret_stats)
{
    *ret_stats = ledger->stats;
    ret_stats->pods = HASH_COUNT(ledger->entries);
    ret_stats->max_pods = ledger->options.max_pods;
}
