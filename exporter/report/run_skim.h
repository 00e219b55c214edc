#pragma once

#include "exporter/report/run_reader.h"

enum skim_depth {
    SKIM_START,
    SKIM_END,     /* also of a run that has not ended */
    SKIM_VERDICT, /* and enough spans for one, if a few traces hold them */
};

/* Starts as {0}. All but the tenants is only of use when there is one of those. */
struct skimmed_run {
    struct tenant tenants[MAX_TENANTS]; /* where the run id was seen; none if nothing matches */
    size_t tenant_count;
    struct run_outline outline;
    struct summary summary;
    bool can_be_judged; /* the summary is the whole run's, or is zoomed to its latest minutes */
};

/* Reads a number of traces that does not grow with the run's length or width. */
int run_skim(struct span_source *source, const struct run_query *query, enum skim_depth depth,
             struct skimmed_run *ret_run, struct error *error);

static inline void skimmed_run_done(struct skimmed_run *run)
{
    summary_done(&run->summary);
}

#define AUTO_SKIMMED __attribute__((cleanup(skimmed_run_done))) struct skimmed_run
