/*
 * The thread that owns the store, the trace plan and the spans' outbox, so that a disk that stalls
 * delays nothing else. One other thread calls these functions.
 */
#pragma once

#include "exporter/export/sender.h"
#include "exporter/record/trace_plan.h"

/* A span on its way, with the memory that it lives in. */
struct letter {
    struct letter *prev, *next;
    struct span span;
    struct arena arena;
    size_t size;
    /* A window is placed by the plan, and handed back. Any other goes to the run's BALANCE_SLICE.
     */
    bool is_window;
    struct trace_id run;
    char namespace[LABEL_SIZE], workload_class[LABEL_SIZE];
};

void letter_free(struct letter *letter);

struct writer_options {
    struct store *store;
    bool store_failing; /* and the user has been told */
    struct otlp_sender *sender;
    enum privacy allowed;
    /* With `stored`, it takes up an earlier writer's open digests. `find_pod` is called on the
     * thread. */
    struct trace_plan_options plan;
};

struct writer;

int writer_new(const struct writer_options *options, struct writer **ret_writer);
/* Finishes what is queued. */
void writer_free(struct writer *writer);

/*
 * Takes the letter, and may wait 20 ms for the writer. One that the queue has no room for is
 * dropped, and counts as a failed write.
 */
void writer_post(struct writer *writer, struct letter *letter);
/* The next window that was written, as it was, or NULL. */
struct letter *writer_take_written(struct writer *writer);
/* Once a second: has it do a short share of replaying spans, and of rebuilding and closing digests.
 */
void writer_tick(struct writer *writer);
/* Waits until it is idle. Until the next post or tick, the sender is then the caller's alone. */
void writer_wait(struct writer *writer);
struct store_totals writer_store_totals(struct writer *writer);
