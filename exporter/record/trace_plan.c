#include "exporter/record/trace_plan.h"

#include <errno.h>
#include <sys/param.h>
#include <uthash.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/model/slice.h"
#include "exporter/record/digest.h"
#include "exporter/record/fit.h"
#include "exporter/record/placement.h"

#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)
#define DAY_NS (24 * HOUR_NS)
#define WEEK_NS (7 * DAY_NS)
/* As long as the ledger waits for a pod's name. */
#define GONE_AFTER_NS (10 * MINUTE_NS)
#define ENDED_AFTER_NS (5 * NS_PER_S)
/* From then on a pod's first entry may have expired. */
#define RENEWED_AFTER_NS (2 * DAY_NS)

enum {
    /* With a third resent, under the 4 MiB that Tempo's charts let its parts pass each other. */
    TRACE_BYTES = 3000000,
    DIGESTS_PER_WEEK = 8, /* those of the schedule, and the last */
    RUN_TRACE_PARTS = DIGESTS_PER_WEEK + 2,
    LARGEST_SPAN = 96000,
    MAX_HEAD_WINDOWS = 320,
};

struct pod_key {
    struct trace_id run;
    char pod[POD_UID_SIZE];
};

struct pod {
    struct pod_key key;
    struct trace_id home; /* the run trace, or the pod's own */
    /* Of its spans there. */
    struct span_id first_span;
    uint64_t origin_ns, covered_ns;
    size_t spans, bytes;
    bool past_head, ended;

    struct digest digest;
    uint64_t digest_due_ns;
    uint64_t summed_ns; /* the end of the last window that is in the run trace or the digest */
    uint64_t heard_ns;
    bool recalling, live;
    bool behind; /* the store has windows, from `next_slice` on, that the digest lacks */
    int64_t next_slice;
    UT_hash_handle hh;
};

struct trace_plan {
    struct trace_plan_options options;
    struct pod *pods;
};

struct reading {
    struct trace_plan *plan;
    const struct trace_id *run;
    struct pod *only;
    uint64_t now_ns;
};

/* The first age after `age_ns` at which a digest closes. */
static uint64_t digest_age_after(uint64_t age_ns)
{
    static const uint64_t ages[] = {20 * MINUTE_NS, 2 * HOUR_NS, 8 * HOUR_NS,
                                    DAY_NS,         2 * DAY_NS,  4 * DAY_NS};

    for (size_t i = 0; i < ARRAY_SIZE(ages); i++)
        if (age_ns < ages[i])
            return ages[i];
    return (age_ns / WEEK_NS + 1) * WEEK_NS;
}

static bool shares(const struct pod *pod)
{
    return trace_id_equal(&pod->home, &pod->key.run);
}

/* A pod's bytes in each trace. */
static size_t share_of(const struct pod *pod, const struct span *span)
{
    return TRACE_BYTES / placement_parts(span, shares(pod));
}

static size_t home_span_limit(const struct pod *pod, const struct span *span)
{
    return MIN(share_of(pod, span) / RUN_TRACE_PARTS, LARGEST_SPAN);
}

/* With room for one more window, which a restart or the pod's end cuts short. */
static size_t slice_span_limit(const struct trace_plan *plan, const struct pod *pod,
                               const struct span *span)
{
    return share_of(pod, span) / (howmany(SLICE_NS, plan->options.window_ns) + 1);
}

int trace_plan_new(const struct trace_plan_options *options, struct trace_plan **ret_plan)
{
    struct trace_plan *plan = malloc(sizeof(*plan));

    if (!plan)
        return -ENOMEM;
    *plan = (struct trace_plan){.options = *options};
    *ret_plan = plan;
    return 0;
}

static void remove_pod(struct trace_plan *plan, struct pod *pod)
{
    HASH_DEL(plan->pods, pod);
    digest_done(&pod->digest);
    free(pod);
}

void trace_plan_free(struct trace_plan *plan)
{
    while (plan && plan->pods)
        remove_pod(plan, plan->pods);
    free(plan);
}

/* A pod that has ended can be learnt again from the store, should it come back. */
static bool make_room(struct trace_plan *plan)
{
    if (HASH_COUNT(plan->pods) < plan->options.max_pods)
        return true;
    for (struct pod *pod = plan->pods; pod; pod = pod->hh.next) {
        if (pod->ended && !pod->recalling && !pod->behind && !pod->digest.sum.windows) {
            remove_pod(plan, pod);
            return true;
        }
    }
    return false;
}

/* A new pod is `recalling`. NULL if there is no room. */
static struct pod *pod_of(struct trace_plan *plan, const struct trace_id *run,
                          const struct span *span)
{
    struct pod_key key = {.run = *run};
    struct pod *pod = NULL;

    TEXT_COPY(key.pod, span_pod_key(span));
    HASH_FIND(hh, plan->pods, &key, sizeof(key), pod);
    if (pod || !make_room(plan) || !(pod = malloc(sizeof(*pod))))
        return pod;
    *pod = (struct pod){.key = key, .recalling = true};
    HASH_ADD(hh, plan->pods, key, sizeof(key), pod);
    if (pod->hh.tbl)
        return pod;
    free(pod);
    return NULL;
}

static void count_at_home(struct pod *pod, const struct span *span)
{
    if (pod->spans++ == 0) {
        pod->home = span->trace_id;
        pod->first_span = span->span_id;
        pod->origin_ns = span->start_ns;
    }
    pod->bytes += span_size(span);
    pod->past_head |= span_is_digest(span);
    pod->ended = attrs_bool(&span->attrs, "runprobe.span.last");
    pod->summed_ns = pod->covered_ns = MAX(pod->covered_ns, span->end_ns);
}

/* The store keeps a pod's own trace with its run's. */
static void send_home(const struct trace_plan *plan, struct pod *pod, struct arena *arena,
                      const struct span *span)
{
    const struct trace_plan_options *options = &plan->options;
    struct span entry;

    count_at_home(pod, span);
    options->emit(options->emit_context, &pod->key.run, RUN_TRACE, span);
    if (shares(pod) ||
        !(pod->spans == 1 || pod->ended || pod->digest_due_ns >= pod->origin_ns + RENEWED_AFTER_NS))
        return;
    placement_entry(span, &pod->key.run, pod->origin_ns, arena, &entry);
    if (!arena->failed)
        options->emit(options->emit_context, &pod->key.run, RUN_TRACE, &entry);
}

static void close_digest(const struct trace_plan *plan, struct pod *pod)
{
    AUTO_ARENA arena = {0};
    struct span span;

    if (!pod->digest.sum.windows)
        return;
    digest_to_span(&pod->digest, &pod->home, &arena, &span);
    digest_done(&pod->digest);
    span_fit(&arena, &span, home_span_limit(pod, &span));
    /* Without the digest, readers use its slices. */
    if (!arena.failed)
        send_home(plan, pod, &arena, &span);
}

/* A digest must not claim the time of a window that the store lost and a backend may have. */
static bool skips_a_window(const struct digest *digest, const struct span *window)
{
    static const char recording[] = "runprobe.span.recording", number[] = "runprobe.span.sequence";
    bool same = strcmp(attrs_string(&digest->sum.facts, recording),
                       attrs_string(&window->attrs, recording)) == 0;
    uint64_t expected = same ? (uint64_t)attrs_int(&digest->sum.facts, number, 0) + 1 : 0;

    return (uint64_t)attrs_int(&window->attrs, number, 0) != expected;
}

static void sum_window(const struct trace_plan *plan, struct pod *pod, const struct span *window)
{
    /* Readers only sample a long silence, so a digest must show that the pod is back. */
    bool after_silence = window->start_ns > pod->summed_ns + HOUR_NS;
    uint64_t age_ns = window->start_ns - MIN(pod->origin_ns, window->start_ns);

    if (window->start_ns >= pod->digest_due_ns || skips_a_window(&pod->digest, window))
        close_digest(plan, pod);
    pod->digest_due_ns = pod->origin_ns + digest_age_after(age_ns);
    digest_add(&pod->digest, window, plan->options.digest_events);
    pod->summed_ns = MAX(pod->summed_ns, window->end_ns);
    pod->past_head = true;
    pod->ended = attrs_bool(&window->attrs, "runprobe.span.last");
    if (pod->ended || after_silence || window->end_ns >= pod->digest_due_ns)
        close_digest(plan, pod);
}

static bool is_ours(const struct reading *reading, const struct span *span)
{
    return span->end_ns >= span->start_ns && !span_is_entry(span) &&
           strcmp(attrs_string(&span->resource, "service.instance.id"),
                  reading->plan->options.instance) == 0 &&
           (!reading->only || strcmp(span_pod_key(span), reading->only->key.pod) == 0);
}

static void read_stored(struct reading *reading, int64_t slice, span_visitor visitor)
{
    struct span_source *stored = reading->plan->options.stored;
    const char *const pods[] = {reading->only ? reading->only->key.pod : NULL, NULL};
    size_t damaged = 0;
    struct error error;

    if (!stored)
        return;
    stored->only_pods = reading->only ? pods : NULL;
    int result =
        stored->read_trace(stored, reading->run, slice, visitor, reading, &damaged, &error);
    stored->only_pods = NULL;
    if (result < 0 && result != -ENOENT)
        log_debug("%s", error.text);
}

static int recall_span(void *context, const struct span *span)
{
    const struct reading *reading = context;
    struct pod *pod = is_ours(reading, span) ? pod_of(reading->plan, reading->run, span) : NULL;

    if (pod && pod->recalling)
        count_at_home(pod, span);
    return 0;
}

static void recall(struct reading *reading)
{
    struct pod *pod, *next;

    read_stored(reading, RUN_TRACE, recall_span);
    HASH_ITER (hh, reading->plan->pods, pod, next) {
        if (!TAKE_OR(pod->recalling, false))
            continue;
        pod->behind = pod->spans > 0;
        pod->next_slice = slice_at(pod->covered_ns);
        pod->heard_ns = reading->now_ns;
        if (pod->ended && !reading->only)
            remove_pod(reading->plan, pod);
    }
}

void trace_plan_recall(struct trace_plan *plan, const struct trace_id *run, uint64_t now_ns)
{
    recall(&(struct reading){plan, run, .now_ns = now_ns});
}

static int replay_window(void *context, const struct span *window)
{
    const struct reading *reading = context;

    if (is_ours(reading, window) && window->start_ns >= reading->only->covered_ns)
        sum_window(reading->plan, reading->only, window);
    return 0;
}

bool trace_plan_catch_up(struct trace_plan *plan, uint64_t now_ns)
{
    struct pod *pod = plan->pods;

    while (pod && !pod->behind)
        pod = pod->hh.next;
    if (!pod)
        return false;
    read_stored(&(struct reading){plan, &pod->key.run, pod, now_ns}, pod->next_slice++,
                replay_window);
    pod->behind = pod->next_slice <= slice_at(MAX(now_ns, pod->heard_ns));
    return true;
}

/* It does not depend on the window's own size, so that a head that is full stays full. */
static bool belongs_in_head(const struct trace_plan *plan, const struct pod *pod,
                            const struct span *window)
{
    size_t reserved = (DIGESTS_PER_WEEK + 1) * home_span_limit(pod, window);

    /* Readers learn of a pod from its first window, which is therefore never in a slice. */
    return pod->spans == 0 ||
           (!pod->past_head && window->start_ns < pod->origin_ns + plan->options.head_ns &&
            pod->spans < MAX_HEAD_WINDOWS && pod->bytes + reserved <= share_of(pod, window));
}

static void add_to_slice(const struct trace_plan *plan, struct pod *pod, struct arena *arena,
                         struct span *window)
{
    int64_t slice = slice_at(window->start_ns);
    struct span_link *link = ARENA_APPEND(arena, window->links, window->link_count);

    if (link) {
        *link = (struct span_link){pod->home, .span_id = pod->first_span};
        attrs_set_string(arena, &link->attrs, "runprobe.trace.kind", shares(pod) ? "run" : "pod");
    }
    slice_trace_id(&pod->home, slice, &window->trace_id);
    span_fit(arena, window, slice_span_limit(plan, pod, window));
    plan->options.emit(plan->options.emit_context, &pod->key.run, slice, window);
    pod->past_head = true;
    /* Once its slice has been read, so has every window before it. */
    pod->behind &= pod->next_slice <= slice;
    if (!pod->behind)
        sum_window(plan, pod, window);
}

void trace_plan_add(struct trace_plan *plan, struct arena *arena, struct span *window)
{
    const struct trace_id run = window->trace_id;
    struct pod unkept = {.key.run = run}, *pod = pod_of(plan, &run, window) ?: &unkept;

    if (pod->recalling)
        recall(&(struct reading){plan, &run, pod, window->end_ns});
    pod->heard_ns = window->end_ns;
    pod->live = true;
    if (pod->spans == 0 && placement_shares(window))
        pod->home = run;
    else if (pod->spans == 0)
        pod_trace_id(&run, span_pod_key(window), &pod->home);
    if (!belongs_in_head(plan, pod, window)) {
        add_to_slice(plan, pod, arena, window);
        return;
    }
    window->trace_id = pod->home;
    span_fit(arena, window, home_span_limit(pod, window));
    send_home(plan, pod, arena, window);
}

/* `identity` is NULL for a pod that is gone. */
static void end_digest(const struct trace_plan *plan, struct pod *pod,
                       const struct pod_identity *identity)
{
    struct arena *arena = &pod->digest.sum.arena;
    struct attrs *attrs = &pod->digest.sum.facts;

    attrs_set_bool(arena, attrs, "runprobe.span.last", true);
    if (identity) {
        attrs_set_string(arena, attrs, "runprobe.pod.end_reason", identity->end_reason);
        if (identity->finished_ns)
            attrs_set_int(arena, attrs, "runprobe.pod.finished_unix_nano",
                          (int64_t)identity->finished_ns);
        if (identity->exit_code >= 0)
            attrs_set_int(arena, attrs, "runprobe.pod.exit_code", identity->exit_code);
    }
    close_digest(plan, pod);
}

void trace_plan_expire(struct trace_plan *plan, uint64_t now_ns)
{
    const struct trace_plan_options *options = &plan->options;
    struct pod *pod, *next;

    HASH_ITER (hh, plan->pods, pod, next) {
        uint64_t quiet_ns = now_ns - MIN(pod->heard_ns, now_ns);
        if (pod->behind || quiet_ns < (pod->live ? GONE_AFTER_NS : ENDED_AFTER_NS))
            continue;
        const struct pod_identity *identity =
            options->find_pod ? options->find_pod(options->pods_context, pod->key.pod) : NULL;
        if (pod->ended ||
            (identity ? identity->ended : quiet_ns >= GONE_AFTER_NS + 2 * options->window_ns)) {
            end_digest(plan, pod, identity);
            remove_pod(plan, pod);
        }
    }
}
