/* What the files that read a run share. */
#pragma once

#include <uthash.h>

#include "exporter/model/source.h"
#include "exporter/model/summary.h"
#include "exporter/report/run_query.h"

enum {
    SLICES_AN_HOUR = 6,
    SLICES_A_DAY = 24 * SLICES_AN_HOUR,
    LONGEST_SILENCE = 7 * SLICES_A_DAY, /* a pod that lives has a digest by then */
};

/* Of one pod's time: what a window or a digest covers, or where wanted windows start. */
struct stretch {
    uint64_t start_ns, end_ns;
    bool digest, last;
    struct span_id span_id;
};

struct pod {
    const char *key;
    /* What to ask the source for. A store keeps a pod's own traces under the run's id. */
    struct trace_id home;
    uint64_t start_ns, end_ns;
    bool ended, has_entry, own_trace_seen, has_stand_in;
    struct stretch *covered, *wanted;
    size_t covered_count, wanted_count;
    uint64_t window_ns;

    uint64_t swept_to_ns; /* in the search for an earlier job with this id, as is the next */
    bool is_open;

    size_t at;            /* the wanted stretch that the sweep has reached */
    int64_t next_slice;   /* NO_SLICE when it wants no more */
    int64_t heard_slice;  /* the latest that had one of that stretch's windows */
    int64_t passed_slice; /* the first since then that was not read; 0 if none */
    UT_hash_handle hh;
};

struct job_span {
    uint64_t start_ns, end_ns;
    struct pod *pod;
    bool last;
};

/* Starts with its first three members. */
struct reader {
    struct span_source *source;
    const struct run_query *query;
    struct summary *summary;
    struct pod *pods;
    struct trace_id asked; /* the home that is being read */
    size_t run_spans, damaged, traces_read, own_traces;
    bool saw_a_span; /* chosen or not */
    struct tenant tenants[MAX_TENANTS];
    size_t tenant_count;
    struct span_id *stand_ins; /* digests whose slices have expired */
    size_t stand_in_count;
    struct trace_id absent_from;
    int64_t newest_absent, oldest_present;
    size_t windows_heard;
    uint64_t last_heard_ns;     /* if set, no later window is looked for */
    struct job_span *job_spans; /* of a Slurm job's run trace */
    size_t job_span_count;
    uint64_t earlier_job_end_ns; /* spans up to then are another job's */
    struct arena arena;
};

/* The visitor's context is the reader. */
static inline int reader_read(struct reader *reader, const struct trace_id *home, int64_t slice,
                              span_visitor visitor, size_t *damaged, struct error *error)
{
    reader->asked = *home;
    int result =
        reader->source->read_trace(reader->source, home, slice, visitor, reader, damaged, error);

    return result == -ENOMEM || reader->arena.failed ? error_no_memory(error) : result;
}

static inline void reader_note_progress(struct reader *reader, size_t traces_left)
{
    size_t read = 1 + ++reader->traces_read;

    if (reader->query->on_progress)
        reader->query->on_progress(read, read + traces_left);
}

static inline struct pod *reader_pod_of(const struct reader *reader, const struct span *span)
{
    const char *key = span_pod_key(span);
    struct pod *pod = NULL;

    HASH_FIND_STR(reader->pods, key, pod);
    return pod;
}

static inline bool reader_shares(const struct reader *reader, const struct pod *pod)
{
    return trace_id_equal(&pod->home, &reader->query->run);
}

void reader_done(struct reader *reader);
#define AUTO_READER __attribute__((cleanup(reader_done))) struct reader

/* The run trace and the pods' own. Of more than `most` of those, only `sample` are read. */
int reader_read_homes(struct reader *reader, size_t most, size_t sample, struct error *error);
bool reader_awaits_own_trace(const struct reader *reader, const struct pod *pod);
/* After the homes. It finishes the summary. */
int reader_read_the_rest(struct reader *reader, struct error *error);
/* For a run that is there, and of which nothing could be read. Else 0. */
int reader_explain_unreadable(const struct reader *reader, struct error *error);

void reader_note_slurm_span(struct reader *reader, struct pod *pod, const struct span *span);
/* When the job before the latest of those that had this id ended; 0 if there is only one. */
uint64_t reader_end_of_earlier_job(struct reader *reader);

/* Adds what the pods' `covered` leaves out, and for a range the windows of its digests. */
int reader_read_slices(struct reader *reader, struct error *error);
/* Sets `last_heard_ns`, if a slice has a window of a pod that has not ended. */
int reader_find_last_window(struct reader *reader, struct error *error);
