#include "exporter/agent/writer.h"

#include <pthread.h>
#include <utlist.h>

#include "exporter/model/withhold.h"
#include "exporter/store/source.h"

#define REBUILD_NS_PER_TICK (50 * NS_PER_MS)
#define PATIENCE_NS (20 * NS_PER_MS)

enum { USUAL_QUEUED_BYTES = 128 << 10, MAX_QUEUED_BYTES = 16 << 20 };

struct writer {
    /* The thread's own. */
    struct writer_options options;
    struct trace_plan *plan;
    struct store_file *stored; /* an earlier writer's traces, still to be looked at */
    size_t stored_count;
    struct arena arena;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct letter *queue, *written;
    size_t queued_bytes;
    uint64_t dropped;
    bool tick_due, busy, stopping, overflowing;
    bool is_slow; /* it outlasted the poster's patience, and has not caught up since */
    struct store_totals totals;
};

void letter_free(struct letter *letter)
{
    arena_done(&letter->arena);
    free(letter);
}

static void emit(void *context, const struct trace_id *run, int64_t slice, const struct span *whole)
{
    struct writer_options *options = &((struct writer *)context)->options;
    AUTO_ARENA arena = {0};
    struct span span = *whole;
    struct error error = {"out of memory: a span is lost"};

    /* Here too, since a digest can sum windows that were stored under other settings. */
    span_withhold(&arena, &span, options->allowed);
    bool failed = arena.failed || otlp_sender_store_span(options->sender, options->store, run,
                                                         slice, &span, &error) < 0;
    if (failed && !options->store_failing)
        log_warn("%s", error.text);
    options->store_failing = failed;
}

/* Only a run that has slices can have an open digest. */
static bool recall_a_run(struct writer *writer, uint64_t now_ns)
{
    while (writer->stored_count > 1) {
        const struct store_file *after = &writer->stored[--writer->stored_count], *file = after - 1;
        if (file->slice == RUN_TRACE && memcmp(&file->run, &after->run, sizeof(file->run)) == 0) {
            trace_plan_recall(writer->plan, &file->run, now_ns);
            return true;
        }
    }
    arena_done(&writer->arena);
    return false;
}

static void do_tick(struct writer *writer)
{
    uint64_t deadline_ns = clock_monotonic_ns() + REBUILD_NS_PER_TICK, now_ns = clock_wall_ns();

    otlp_sender_tick(writer->options.sender);
    if (!writer->options.plan.stored)
        return;
    while (clock_monotonic_ns() < deadline_ns &&
           (trace_plan_catch_up(writer->plan, now_ns) || recall_a_run(writer, now_ns)))
        continue;
    trace_plan_expire(writer->plan, now_ns);
}

/* Called with the lock, which it gives up meanwhile. The plan must see every window before a tick.
 */
static void do_next(struct writer *writer)
{
    struct letter *letter = writer->queue;

    if (letter)
        DL_DELETE(writer->queue, letter);
    else
        writer->tick_due = false;
    writer->busy = true;
    pthread_mutex_unlock(&writer->lock);
    if (!letter)
        do_tick(writer);
    else if (letter->is_window)
        trace_plan_add(writer->plan, &letter->arena, &letter->span);
    else
        emit(writer, &letter->run, BALANCE_SLICE, &letter->span);
    pthread_mutex_lock(&writer->lock);
    writer->busy = false;
    writer->totals = store_totals(writer->options.store);
    writer->queued_bytes -= letter ? letter->size : 0;
    if (letter && letter->is_window)
        DL_APPEND(writer->written, letter);
    else if (letter)
        letter_free(letter);
    pthread_cond_broadcast(&writer->changed);
}

static void *work(void *context)
{
    struct writer *writer = context;

    pthread_mutex_lock(&writer->lock);
    while (writer->queue || !writer->stopping) {
        if (writer->queue || writer->tick_due)
            do_next(writer);
        else
            pthread_cond_wait(&writer->changed, &writer->lock);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static void release(struct writer *writer)
{
    trace_plan_free(writer->plan);
    arena_done(&writer->arena);
    free(writer);
}

int writer_new(const struct writer_options *options, struct writer **ret_writer)
{
    struct writer *writer = malloc(sizeof(*writer));
    struct trace_plan_options plan = options->plan;

    if (!writer)
        return -ENOMEM;
    *writer = (struct writer){*options, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .totals = store_totals(options->store)};
    plan.emit = emit;
    plan.emit_context = writer;
    if (plan.stored)
        source_store_list(plan.stored, NULL, &writer->arena, &writer->stored, &writer->stored_count,
                          NULL);
    int result = trace_plan_new(&plan, &writer->plan)
                     ?: -pthread_create(&writer->thread, NULL, work, writer);
    if (result < 0)
        release(writer);
    else
        *ret_writer = writer;
    return result;
}

static void raise_flag(struct writer *writer, bool *flag)
{
    pthread_mutex_lock(&writer->lock);
    *flag = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    raise_flag(writer, &writer->stopping);
    pthread_join(writer->thread, NULL);
    for (struct letter *letter; (letter = writer_take_written(writer));)
        letter_free(letter);
    release(writer);
}

/* All pods' windows close at once, and would otherwise all be in memory at once. */
static void let_catch_up(struct writer *writer)
{
    const struct timespec until = timespec_of(clock_monotonic_ns() + PATIENCE_NS);

    writer->is_slow &= writer->queued_bytes > 0;
    while (!writer->is_slow && writer->queued_bytes > USUAL_QUEUED_BYTES)
        writer->is_slow =
            pthread_cond_clockwait(&writer->changed, &writer->lock, CLOCK_MONOTONIC, &until) != 0;
}

void writer_post(struct writer *writer, struct letter *letter)
{
    letter->size = span_size(&letter->span);
    pthread_mutex_lock(&writer->lock);
    let_catch_up(writer);
    bool full = writer->queued_bytes + letter->size > MAX_QUEUED_BYTES;
    if (full) {
        writer->dropped++;
        letter_free(letter);
    } else {
        writer->queued_bytes += letter->size;
        DL_APPEND(writer->queue, letter);
    }
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    if (!TAKE_OR(writer->overflowing, full) && full)
        log_warn("spans are being dropped: the store's disk does not keep up");
}

struct letter *writer_take_written(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct letter *letter = writer->written;
    if (letter)
        DL_DELETE(writer->written, letter);
    pthread_mutex_unlock(&writer->lock);
    return letter;
}

void writer_tick(struct writer *writer)
{
    raise_flag(writer, &writer->tick_due);
}

void writer_wait(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->queue || writer->tick_due || writer->busy)
        pthread_cond_wait(&writer->changed, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
}

struct store_totals writer_store_totals(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct store_totals totals = writer->totals;
    totals.failed_writes += writer->dropped;
    pthread_mutex_unlock(&writer->lock);
    return totals;
}
