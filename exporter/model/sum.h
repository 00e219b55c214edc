/*
 * The one merge. A sum is what one span or many say, by the table of quantities: a window is
 * written from one, a digest is one of windows, and a report has one for each replica and for the
 * run.
 */
#pragma once

#include "exporter/model/breakdown.h"
#include "exporter/model/histogram.h"
#include "exporter/model/wall.h"

enum { SPAN_SCHEMA = 1, SPAN_MAX_ROWS = 7, SPAN_MAX_ATTRS = 128 };
/* Tempo cuts an attribute at 2 KiB, and half a JSON text is of no use. */
enum { MAX_JSON_SIZE = 2000 };

/* Starts as {0}. Its memory is bounded, whatever it takes in. Check its arena for failure.
 */
struct sum {
    uint64_t windows, start_ns, end_ns, observed_ns;
    struct attrs resource, facts; /* the latest span's word counts */
    uint64_t totals[SUMMED_COUNT];
    bool measured[SUMMED_COUNT];
    struct breakdown breakdowns[BREAKDOWN_KINDS];
    struct histograms histograms;
    struct wall_rows wall_rows;
    struct rank_times ranks;
    struct python_loops loops;
    size_t replaced; /* texts that still take room in the arena */
    struct arena arena;
};

/* In any order. An attribute that has no row is passed over. */
void sum_add_span(struct sum *sum, const struct span *span);
void sum_add(struct sum *sum, const struct sum *other);
/* Sets the span's times, resource and attributes, and folds the breakdowns to fit. */
void sum_to_span(struct sum *sum, struct arena *arena, struct span *span);
/* Leaves it empty. */
void sum_done(struct sum *sum);

#define AUTO_SUM __attribute__((cleanup(sum_done))) struct sum

/* Each estimate of what the cause cost. */
static inline const uint64_t *sum_cost(const struct sum *sum, enum cause cause)
{
    return &sum->totals[TOTAL_COST_OF(cause)];
}

/* False for a run of the first release, whose costs were estimated, and where it was off. */
static inline bool sum_has_wall(const struct sum *sum)
{
    return sum->measured[TOTAL_WALL_TICKS];
}

/* Summed over the GPUs, while a process of the run was on each. */
static inline double sum_gpu_time_s(const struct sum *sum)
{
    return (double)(sum->totals[TOTAL_GPU_BUSY] + sum->totals[TOTAL_GPU_IDLE] +
                    sum->totals[TOTAL_GPU_UNKNOWN]) /
           1e9;
}

/* For most of that time. It is not for a MIG slice, or a GPU that others share. */
static inline bool gpu_use_is_known(const struct sum *sum)
{
    return sum->totals[TOTAL_GPU_BUSY] + sum->totals[TOTAL_GPU_IDLE] >
           sum->totals[TOTAL_GPU_UNKNOWN];
}

/* As an attribute: at most `max_rows`, and fewer if a backend would cut the text. */
const char *breakdown_text(struct arena *arena, struct breakdown *breakdowns,
                           enum breakdown_kind kind, size_t max_rows);
