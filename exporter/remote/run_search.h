/* The runs that the searches of a backend have seen so far. */
#pragma once

#include "exporter/model/source.h"

/* Tempo's default retention. */
enum { SEARCH_LOOK_BACK_S = 14 * 86400 };

/* Gives the id of a run's trace: run_id_to_trace(). */
typedef void (*run_trace_namer)(const char *run_id, uint8_t trace_id[16]);

struct found_run {
    struct trace_id trace;
    const char *id;
    uint64_t earliest_ns, latest_ns; /* of its hits */
    size_t hits, pass;
};

/* Starts with its first three members. */
struct run_search {
    const struct run_filter *filter;
    size_t wanted;
    run_trace_namer name_trace;
    struct found_run *runs;
    size_t count;
    size_t pass, count_in_pass; /* for a backend that takes several queries, each newest first */
    bool stopped_short;         /* at a limit, with fewer runs than are wanted */
    struct arena arena;
};

/* A hit can be in any of a run's traces, so only its `ml.run.id` tells the run. */
int run_search_add(struct run_search *search, const char *run_id, uint64_t start_ns);
/* The second by which the wanted runs have started. A node's clock may be `skew_s` ahead. */
uint64_t run_search_end_s(const struct run_search *search, uint64_t skew_s);
void run_search_next_pass(struct run_search *search);
void run_search_done(struct run_search *search);

#define AUTO_SEARCH __attribute__((cleanup(run_search_done))) struct run_search
