/* Slurm's job numbers wrap, and begin again when a cluster is rebuilt. */
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "exporter/model/slice.h"
#include "exporter/report/run_reading.h"

/* A job that is requeued keeps its number too, and most are back sooner. */
#define ANOTHER_JOB_AFTER_NS (NS_PER_S * 6 * 3600)

void reader_note_slurm_span(struct reader *reader, struct pod *pod, const struct span *span)
{
    struct job_span *added =
        strcmp(attrs_string(&span->attrs, "ml.run.platform"), "slurm") == 0 &&
                text_starts_with(attrs_string(&span->attrs, "ml.run.id"), "slurm-")
            ? ARENA_APPEND(&reader->arena, reader->job_spans, reader->job_span_count)
            : NULL;

    if (added)
        *added = (struct job_span){span->start_ns, span->end_ns, pod,
                                   attrs_bool(&span->attrs, "runprobe.span.last")};
}

static int earlier_first(const void *left, const void *right)
{
    const struct job_span *a = left, *b = right;

    return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->end_ns, b->end_ns);
}

uint64_t reader_end_of_earlier_job(struct reader *reader)
{
    uint64_t end_ns = 0, earlier_end_ns = 0;
    size_t open = 0;

    if (reader->job_span_count > 1)
        qsort(reader->job_spans, reader->job_span_count, sizeof(struct job_span), earlier_first);
    for (size_t i = 0; i < reader->job_span_count; i++) {
        const struct job_span *span = &reader->job_spans[i];
        uint64_t silence_ns = span->start_ns - MIN(end_ns, span->start_ns);

        /* A node that went down never said that its part had ended. */
        if (i && silence_ns > (open ? LONGEST_SILENCE * SLICE_NS : ANOTHER_JOB_AFTER_NS))
            earlier_end_ns = end_ns;
        end_ns = MAX(end_ns, span->end_ns);
        if (span->end_ns < span->pod->swept_to_ns)
            continue;
        span->pod->swept_to_ns = span->end_ns;
        open += (size_t)!span->last - TAKE_OR(span->pod->is_open, !span->last);
    }
    return earlier_end_ns;
}
