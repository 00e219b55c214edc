/*
 * The time that a pod's first windows and digests do not cover becomes a list of wanted stretches,
 * and one sweep through the slices, oldest first, fills them.
 */
#include <string.h>
#include <sys/param.h>

#include "exporter/report/run_reading.h"

#define NO_SLICE INT64_MAX

enum {
    LEAST_PATIENCE = 12,
    MAX_SLICES = 60000, /* over a year */
    MAX_NARROWED_PODS = 16,
    FOUND = 1,
};

static int stop_at_first(void *context, const struct span *span)
{
    (void)context, (void)span;
    return FOUND;
}

/* Slices expire oldest first, so one answer serves many digests. Gives FOUND, 0 or an error. */
static int find_slice(struct reader *reader, const struct pod *pod, int64_t slice,
                      struct error *error)
{
    size_t damaged = 0;

    if (reader->oldest_present && slice >= reader->oldest_present)
        return FOUND;
    if (slice == reader->newest_absent && trace_id_equal(&pod->home, &reader->absent_from))
        return 0;
    int result = reader_read(reader, &pod->home, slice, stop_at_first, &damaged, error);
    if (result == FOUND) {
        reader->oldest_present = slice;
    } else {
        reader->newest_absent = slice;
        reader->absent_from = pod->home;
    }
    return result == -ENOENT ? 0 : result;
}

/* The window that holds the range's start began a little before it. */
static void want(struct reader *reader, struct pod *pod, struct stretch stretch)
{
    const struct run_query *query = reader->query;
    uint64_t lead_ns = pod->window_ns + pod->window_ns / 2;
    struct stretch *wanted;

    if (!query_overlaps(query, stretch.start_ns, stretch.end_ns))
        return;
    stretch.start_ns = MAX(stretch.start_ns, query->from_ns - MIN(lead_ns, query->from_ns));
    stretch.end_ns = MIN(stretch.end_ns, query->to_ns ?: UINT64_MAX);
    if (stretch.start_ns < stretch.end_ns &&
        (wanted = ARENA_APPEND(&reader->arena, pod->wanted, pod->wanted_count)))
        *wanted = stretch;
}

/* The range's first slice may be absent only because no agent ran, so the digest's is tried too. */
static int zoom_into(struct reader *reader, struct pod *pod, const struct stretch *digest,
                     struct error *error)
{
    int result = find_slice(reader, pod, slice_at(digest->start_ns), error);

    if (result == 0 && reader->query->from_ns > digest->start_ns)
        result = find_slice(reader, pod, slice_at(reader->query->from_ns), error);
    pod->has_stand_in |= result != FOUND;
    if (result == FOUND)
        want(reader, pod, *digest);
    else if (ARENA_APPEND(&reader->arena, reader->stand_ins, reader->stand_in_count))
        reader->stand_ins[reader->stand_in_count - 1] = digest->span_id;
    return MIN(result, 0);
}

static int earlier_first(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;

    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns)
               ?: (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns);
}

static void reach_stretch(struct pod *pod, size_t at, int64_t least_slice)
{
    pod->at = at;
    pod->next_slice =
        at < pod->wanted_count ? MAX(slice_at(pod->wanted[at].start_ns), least_slice) : NO_SLICE;
    pod->heard_slice = pod->next_slice - 1;
    pod->passed_slice = 0;
}

static int list_wants(struct reader *reader, struct pod *pod, struct error *error)
{
    int result = 0;

    pod->next_slice = NO_SLICE;
    if (!pod->covered_count)
        return 0;
    qsort(pod->covered, pod->covered_count, sizeof(*pod->covered), earlier_first);
    uint64_t reached_ns = pod->covered[0].start_ns;
    for (size_t i = 0; result == 0 && i < pod->covered_count; i++) {
        struct stretch *span = &pod->covered[i];

        want(reader, pod, (struct stretch){reached_ns, .end_ns = span->start_ns});
        if (span->digest && span->end_ns > reached_ns && query_is_zoomed(reader->query) &&
            query_overlaps(reader->query, span->start_ns, span->end_ns))
            result = zoom_into(reader, pod, span, error);
        reached_ns = MAX(reached_ns, span->end_ns);
    }
    if (!pod->covered[pod->covered_count - 1].last)
        want(reader, pod,
             (struct stretch){reached_ns, .end_ns = reader->last_heard_ns ?: UINT64_MAX});
    reach_stretch(pod, 0, 0);
    return result;
}

static int visit_stand_in(void *context, const struct span *span)
{
    const struct reader *reader = context;

    for (size_t i = 0; i < reader->stand_in_count && query_chooses(reader->query, span); i++)
        if (memcmp(&reader->stand_ins[i], &span->span_id, sizeof(span->span_id)) == 0)
            return summary_add_span(reader->summary, span);
    return 0;
}

static int read_stand_ins(struct reader *reader, struct error *error)
{
    size_t damaged_again = 0;
    int result =
        reader_read(reader, &reader->query->run, RUN_TRACE, visit_stand_in, &damaged_again, error);

    for (const struct pod *pod = reader->pods; result == 0 && pod; pod = pod->hh.next)
        if (pod->has_stand_in && !reader_shares(reader, pod))
            result =
                reader_read(reader, &pod->home, RUN_TRACE, visit_stand_in, &damaged_again, error);
    return result;
}

static int visit_window(void *context, const struct span *span)
{
    const struct reader *reader = context;
    struct pod *pod = query_chooses(reader->query, span) ? reader_pod_of(reader, span) : NULL;

    if (!pod || pod->next_slice != slice_at(span->start_ns))
        return 0;
    for (size_t i = pod->at; i < pod->wanted_count && pod->wanted[i].start_ns <= span->start_ns;
         i++) {
        if (span->start_ns >= pod->wanted[i].end_ns)
            continue;
        if (i == pod->at)
            pod->heard_slice = MAX(pod->heard_slice, pod->next_slice);
        if (query_overlaps(reader->query, span->start_ns, span->end_ns))
            return summary_add_span(reader->summary, span);
    }
    return 0;
}

/*
 * A silence is read whole for a day, less if each of many pods costs a request, and then sampled at
 * growing steps. The samples take in the stretch's end, or the present.
 */
static int64_t after_silence(const struct reader *reader, const struct pod *pod, int64_t now)
{
    int64_t slice = pod->next_slice, silent = slice - pod->heard_slice;
    int64_t edge = MIN(slice_at(pod->wanted[pod->at].end_ns - 1), now) - 1;

    if (silent > LONGEST_SILENCE || (slice > now && pod->heard_slice <= now))
        return NO_SLICE;
    if (silent < MAX(SLICES_A_DAY / MAX((int64_t)reader->own_traces, 1), LEAST_PATIENCE))
        return slice + 1;
    return slice > edge ? slice + silent / 4 : MIN(slice + silent / 4, MAX(edge, slice + 1));
}

/* A digest vouches for windows up to its end, however long the silence. */
static void pass_slice(const struct reader *reader, struct pod *pod, int64_t now)
{
    int64_t slice = pod->next_slice;

    if (pod->heard_slice == slice && pod->passed_slice) {
        pod->next_slice = TAKE_OR(pod->passed_slice, 0);
        return;
    }
    pod->next_slice = pod->wanted[pod->at].digest ? slice + 1 : after_silence(reader, pod, now);
    if (pod->next_slice > slice + 1 && !pod->passed_slice)
        pod->passed_slice = slice + 1;
    while (pod->at < pod->wanted_count &&
           slice_at(pod->wanted[pod->at].end_ns - 1) < pod->next_slice)
        reach_stretch(pod, pod->at + 1, slice + 1);
}

static int read_shared_slice(struct reader *reader, int64_t slice, struct error *error)
{
    const char *keys[MAX_NARROWED_PODS + 1] = {0};
    size_t count = 0;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        if (pod->next_slice == slice && reader_shares(reader, pod) && count++ < MAX_NARROWED_PODS)
            keys[count - 1] = pod->key;
    if (!count)
        return 0;
    reader->source->only_pods = count <= MAX_NARROWED_PODS ? keys : NULL;
    int result =
        reader_read(reader, &reader->query->run, slice, visit_window, &reader->damaged, error);
    reader->source->only_pods = NULL;
    return result == -ENOENT ? 0 : result;
}

static int read_slice(struct reader *reader, int64_t slice, int64_t now, struct error *error)
{
    int result = read_shared_slice(reader, slice, error);

    for (struct pod *pod = reader->pods; result == 0 && pod; pod = pod->hh.next) {
        if (pod->next_slice != slice)
            continue;
        if (!reader_shares(reader, pod))
            result = reader_read(reader, &pod->home, slice, visit_window, &reader->damaged, error);
        result = result == -ENOENT ? 0 : result;
        pass_slice(reader, pod, now);
    }
    return result;
}

static int64_t next_slice(const struct reader *reader)
{
    int64_t slice = NO_SLICE;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next)
        slice = MIN(slice, pod->next_slice);
    return slice;
}

/* An estimate: an open stretch is taken to end at once. */
static size_t slices_left(const struct reader *reader)
{
    int64_t most = 0;

    for (const struct pod *pod = reader->pods; pod; pod = pod->hh.next) {
        int64_t left = 0;
        for (size_t i = pod->at; i < pod->wanted_count; i++) {
            const struct stretch *wanted = &pod->wanted[i];
            left += wanted->digest ? slice_at(wanted->end_ns - 1) + 1 -
                                         MAX(slice_at(wanted->start_ns), pod->next_slice)
                                   : 1;
        }
        most = MAX(most, left);
    }
    return most;
}

int reader_read_slices(struct reader *reader, struct error *error)
{
    int64_t now = slice_at(clock_wall_ns());
    size_t slices_read = 0;
    int result = 0;

    for (struct pod *pod = reader->pods; result == 0 && pod; pod = pod->hh.next)
        result = list_wants(reader, pod, error);
    if (result == 0 && reader->stand_in_count)
        result = read_stand_ins(reader, error);
    for (int64_t slice; result == 0 && (slice = next_slice(reader)) != NO_SLICE;) {
        if (++slices_read > MAX_SLICES)
            return error_set(error, -E2BIG, "that is over %d slices; narrow --from and --to",
                             MAX_SLICES);
        result = read_slice(reader, slice, now, error);
        reader_note_progress(reader, slices_left(reader));
    }
    return reader->arena.failed ? error_no_memory(error) : result;
}
