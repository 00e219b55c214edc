#include "exporter/export/lane.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/random.h"
#include "exporter/export/transport.h"
#include "exporter/net/backoff.h"
#include "exporter/otlp/reply.h"

#define NEVER UINT64_MAX
#define REST_AFTER_NS (2 * NS_PER_S)

/* A gateway may hang up on a large body, or time out. So batches shrink then too, down to this. */
enum { LEAST_BATCH_IN_AN_OUTAGE = 16 << 10 };

/* What becomes of a batch. */
enum fate {
    FATE_DELIVERED,
    FATE_WARNED,
    FATE_PARTLY_REJECTED,
    FATE_RETRIED,
    FATE_SET_ASIDE,
    FATE_DROPPED,
    FATE_UNSERVED, /* metrics, dropped by a receiver that takes none */
    FATE_HALVED,
};

struct lane {
    const struct otlp_target *target;
    enum otlp_signal signal;
    uint64_t delay_ns;
    size_t max_items, max_batch_items;
    struct transport *transport;
    pthread_t thread;
    bool started;
    enum fate logged; /* the thread's own */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct queue queue, aside;
    struct lane_stats stats;
    struct backoff backoff, aside_backoff;
    uint64_t retry_at_ns, aside_at_ns, asked_until_ns, rest_at_ns;
    bool hurried, dropping;
    bool took_others; /* since the last span was set aside */
    _Atomic bool stopping;
};

const char *lane_item_name(enum otlp_signal signal)
{
    return signal == OTLP_TRACES ? "spans" : "metric points";
}

const char *lane_drop_name(enum drop_reason reason)
{
    static const char *const names[DROP_REASONS] = {"queue_full",    "refused", "too_large",
                                                    "out_of_memory", "evicted", "damaged"};

    return names[reason];
}

static void wait_until(struct lane *lane, uint64_t time_ns)
{
    struct timespec time = timespec_of(time_ns);

    if (time_ns == NEVER)
        pthread_cond_wait(&lane->changed, &lane->lock);
    else
        pthread_cond_clockwait(&lane->changed, &lane->lock, CLOCK_MONOTONIC, &time);
}

static uint64_t next_batch_ns(const struct lane *lane)
{
    const struct queue *queue = &lane->queue;

    if (!queue->head)
        return NEVER;
    bool full =
        queue->held.items >= lane->max_batch_items || queue->held.size >= OTLP_MAX_REQUEST_BYTES;
    uint64_t ready_ns = full || lane->hurried ? 0 : queue->head->queued_ns + lane->delay_ns;
    return MAX(ready_ns, lane->retry_at_ns);
}

static uint64_t next_attempt_ns(const struct lane *lane)
{
    return MIN(next_batch_ns(lane),
               lane->aside.head ? MAX(lane->aside_at_ns, lane->retry_at_ns) : NEVER);
}

/* Metrics are not kept: the next snapshot has their totals. */
static enum fate fate_of(const struct lane *lane, const struct outcome *outcome, size_t parcels)
{
    bool spans = lane->signal == OTLP_TRACES;

    if (outcome->verdict == VERDICT_ACCEPTED)
        return outcome->rejected      ? FATE_PARTLY_REJECTED
               : outcome->why.text[0] ? FATE_WARNED
                                      : FATE_DELIVERED;
    if (outcome->verdict == VERDICT_RETRY)
        return FATE_RETRIED;
    if (!spans && outcome->unserved)
        return FATE_UNSERVED;
    if (parcels > 1 && (spans || outcome->verdict == VERDICT_TOO_LARGE))
        return FATE_HALVED;
    return spans && outcome->verdict != VERDICT_INVALID ? FATE_SET_ASIDE : FATE_DROPPED;
}

static void log_change(struct lane *lane, enum fate fate, const struct outcome *outcome)
{
    static const char unserved[] =
        "are dropped, as it takes none. For Tempo or Jaeger, set OTEL_METRICS_EXPORTER=none or an "
        "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT. It answered ";
    static const char *const news[] = {[FATE_DELIVERED] = "are delivered again",
                                       [FATE_WARNED] = "are accepted with a warning: ",
                                       [FATE_PARTLY_REJECTED] = "are partly rejected: ",
                                       [FATE_RETRIED] = "cannot be sent, and will be retried: ",
                                       [FATE_SET_ASIDE] = "are refused, and will be retried: ",
                                       [FATE_DROPPED] = "are refused, and dropped: ",
                                       [FATE_UNSERVED] = unserved};

    if (fate != FATE_HALVED && TAKE_OR(lane->logged, fate) != fate)
        log_write(fate == FATE_DELIVERED ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, "%s for %s:%s %s%s",
                  lane_item_name(lane->signal), lane->target->host, lane->target->port, news[fate],
                  outcome->why.text);
}

static uint64_t back_off(struct lane *lane, struct backoff *backoff, uint64_t asked_ns)
{
    uint64_t now_ns = clock_monotonic_ns();

    lane->asked_until_ns = now_ns + MIN(asked_ns, BACKOFF_MAX_ASKED_NS);
    return now_ns + backoff_next_ns(backoff, asked_ns, lane->hurried, random_id());
}

static void resize_batches(struct lane *lane, const struct queue *queue, enum fate fate,
                           enum verdict verdict)
{
    size_t *bytes = &lane->stats.batch_bytes, half = queue->batch.size / 2;

    if (fate == FATE_HALVED || (fate == FATE_DROPPED && verdict == VERDICT_TOO_LARGE))
        *bytes = half;
    else if (fate == FATE_RETRIED)
        *bytes = MIN(*bytes, MAX(half, LEAST_BATCH_IN_AN_OUTAGE));
    else if (verdict == VERDICT_ACCEPTED && queue->held.size > *bytes)
        *bytes = MIN(*bytes + howmany(*bytes, 8), OTLP_MAX_REQUEST_BYTES);
}

/* Spans that a working receiver refuses must not fill the lane. The store still has them. */
static void set_aside(struct lane *lane, struct queue *from, uint64_t asked_ns)
{
    const struct load *held = &lane->aside.held;
    bool is_new = from != &lane->aside;

    if (is_new && TAKE_OR(lane->took_others, false) && lane->aside.head &&
        (held->items >= lane->max_items / 2 || held->size >= LANE_MAX_QUEUED_BYTES / 2)) {
        parcel_settle(queue_take(&lane->aside));
        lane->stats.dropped[DROP_REFUSED]++;
    }
    if (is_new)
        lane->retry_at_ns = back_off(lane, &lane->backoff, asked_ns);
    if (!is_new || !lane->aside.head)
        lane->aside_at_ns = back_off(lane, &lane->aside_backoff, asked_ns);
    queue_push(&lane->aside, queue_take(from));
}

static void settle(struct lane *lane, struct queue *queue, enum fate fate,
                   const struct outcome *outcome)
{
    size_t items = queue->batch.items, rejected = MIN(outcome->rejected, items);
    bool kept = fate == FATE_RETRIED || fate == FATE_HALVED || fate == FATE_SET_ASIDE;

    if (outcome->verdict == VERDICT_ACCEPTED) {
        lane->stats.exported += items - rejected;
        lane->stats.rejected += rejected;
        lane->took_others = true;
    } else if (fate == FATE_DROPPED || fate == FATE_UNSERVED) {
        lane->stats
            .dropped[outcome->verdict == VERDICT_TOO_LARGE ? DROP_TOO_LARGE : DROP_REFUSED] +=
            items;
    }
    if (!kept)
        lane->backoff = (struct backoff){0};
    if (!kept && queue == &lane->aside)
        lane->aside_backoff = (struct backoff){0};
    if (fate == FATE_RETRIED || (fate == FATE_HALVED && outcome->delay_ns))
        lane->retry_at_ns = back_off(lane, &lane->backoff, outcome->delay_ns);
    if (outcome->verdict != VERDICT_ACCEPTED || rejected)
        lane->stats.last_failure = outcome->why;
    lane->stats.unserved += fate == FATE_UNSERVED ? items : 0;
    lane->stats.retries += kept;
    lane->stats.retrying = fate == FATE_RETRIED;
    resize_batches(lane, queue, fate, outcome->verdict);
    if (fate == FATE_SET_ASIDE)
        set_aside(lane, queue, outcome->delay_ns);
    else
        queue_end_batch(queue, kept);
    lane->dropping &= lane->queue.head != NULL;
    lane->rest_at_ns = lane->transport->rest ? clock_monotonic_ns() + REST_AFTER_NS : NEVER;
    pthread_cond_broadcast(&lane->changed);
}

/* Lets go of the lock while it sends or logs, so that neither holds up the caller's loop. */
static void attempt(struct lane *lane, struct queue *queue)
{
    AUTO(free)
    uint8_t *request = queue_begin_batch(queue, lane->max_batch_items,
                                         queue == &lane->aside ? 0 : lane->stats.batch_bytes);
    struct load batch = queue->batch;
    struct outcome outcome = {.verdict = VERDICT_RETRY, .why = {"out of memory"}};

    pthread_mutex_unlock(&lane->lock);
    if (request)
        outcome = lane->transport->send(lane->transport, request, batch.size);
    for (size_t i = 0; i < lane->target->header_count; i++)
        reply_hide_secret(lane->target->headers[i].value, &outcome);
    enum fate fate = fate_of(lane, &outcome, batch.parcels);
    if (!lane->stopping && !(queue == &lane->aside && fate == FATE_SET_ASIDE))
        log_change(lane, fate, &outcome);
    pthread_mutex_lock(&lane->lock);
    settle(lane, queue, fate, &outcome);
}

static void rest(struct lane *lane)
{
    lane->rest_at_ns = NEVER;
    pthread_mutex_unlock(&lane->lock);
    lane->transport->rest(lane->transport);
    pthread_mutex_lock(&lane->lock);
}

static void *run(void *context)
{
    struct lane *lane = context;

    pthread_setname_np(pthread_self(), lane->signal == OTLP_TRACES ? "otlp-spans" : "otlp-metrics");
    pthread_mutex_lock(&lane->lock);
    while (!lane->stopping) {
        uint64_t now_ns = clock_monotonic_ns(), attempt_ns = next_attempt_ns(lane);
        if (attempt_ns <= now_ns)
            attempt(lane, next_batch_ns(lane) <= now_ns ? &lane->queue : &lane->aside);
        else if (lane->rest_at_ns <= now_ns)
            rest(lane);
        else
            wait_until(lane, MIN(attempt_ns, lane->rest_at_ns));
    }
    pthread_mutex_unlock(&lane->lock);
    return NULL;
}

/* Signals are the main loop's. The threads that libraries start from this one inherit its mask. */
static int start_thread(struct lane *lane)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = -pthread_create(&lane->thread, NULL, run, lane);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    lane->started = result == 0;
    return result;
}

int lane_new(const struct otlp_config *config, enum otlp_signal signal, struct lane **ret_lane)
{
    AUTO(lane_free) struct lane *lane = malloc(sizeof(*lane));
    bool spans = signal == OTLP_TRACES;

    if (!lane)
        return -ENOMEM;
    *lane = (struct lane){.target = &config->targets[signal],
                          .signal = signal,
                          .delay_ns = spans ? config->span_delay_ns : 0,
                          .max_items = spans ? config->max_queued_spans : SIZE_MAX,
                          .max_batch_items = spans ? config->max_batch_spans : SIZE_MAX,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .stats.batch_bytes = OTLP_MAX_REQUEST_BYTES,
                          .rest_at_ns = NEVER};
    lane->transport = lane->target->protocol == OTLP_GRPC
                          ? transport_grpc_new(lane->target, signal)
                          : transport_http_new(lane->target, signal);
    int result = lane->transport ? start_thread(lane) : -ENOMEM;
    if (result == 0)
        *ret_lane = TAKE(lane);
    return result;
}

void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    if (lane->started) {
        pthread_mutex_lock(&lane->lock);
        lane->stopping = true;
        pthread_cond_broadcast(&lane->changed);
        pthread_mutex_unlock(&lane->lock);
        lane->transport->cancel(lane->transport);
        pthread_join(lane->thread, NULL);
    }
    if (lane->transport)
        lane->transport->destroy(lane->transport);
    queue_done(&lane->queue);
    queue_done(&lane->aside);
    free(lane);
}

void lane_count_drop(struct lane *lane, enum drop_reason reason, size_t items)
{
    pthread_mutex_lock(&lane->lock);
    lane->stats.dropped[reason] += items;
    bool is_news = !TAKE_OR(lane->dropping, true);
    pthread_mutex_unlock(&lane->lock);
    if (is_news)
        log_warn("%s for %s:%s are being dropped: %s", lane_item_name(lane->signal),
                 lane->target->host, lane->target->port, lane_drop_name(reason));
}

static struct load all_held(const struct lane *lane)
{
    const struct load *a = &lane->queue.held, *b = &lane->aside.held;

    return (struct load){a->parcels + b->parcels, a->items + b->items, a->size + b->size};
}

static bool has_room(const struct lane *lane, size_t items, size_t size)
{
    struct load held = all_held(lane);

    return held.items + items <= lane->max_items && held.size + size <= LANE_MAX_QUEUED_BYTES;
}

bool lane_has_room(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    bool result = has_room(lane, 1, OTLP_MAX_REQUEST_BYTES);
    pthread_mutex_unlock(&lane->lock);
    return result;
}

static void push(struct lane *lane, struct parcel *parcel)
{
    parcel->queued_ns = clock_monotonic_ns();
    pthread_mutex_lock(&lane->lock);
    uint64_t planned_ns = next_attempt_ns(lane);
    bool fits = has_room(lane, parcel->items, parcel->size);
    if (fits)
        queue_push(&lane->queue, parcel);
    if (next_attempt_ns(lane) < planned_ns)
        pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
    if (!fits) {
        lane_count_drop(lane, DROP_QUEUE_FULL, parcel->items);
        parcel_settle(parcel);
    }
}

void lane_push_request(struct lane *lane, const ProtobufCMessage *request, size_t items,
                       atomic_bool *settled)
{
    size_t size = request ? protobuf_c_message_get_packed_size(request) : 0;
    bool too_large = size > OTLP_MAX_REQUEST_BYTES;
    struct parcel *parcel = request && !too_large ? malloc(sizeof(*parcel) + size) : NULL;

    if (!parcel) {
        lane_count_drop(lane, too_large ? DROP_TOO_LARGE : DROP_NO_MEMORY, items);
        if (settled)
            *settled = true;
        return;
    }
    *parcel = (struct parcel){.settled = settled, .items = items, .size = size};
    protobuf_c_message_pack(request, parcel->bytes);
    push(lane, parcel);
}

void lane_supersede(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    queue_supersede(&lane->queue);
    pthread_mutex_unlock(&lane->lock);
}

struct lane_stats lane_stats(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    struct lane_stats stats = lane->stats;
    stats.queued = all_held(lane);
    pthread_mutex_unlock(&lane->lock);
    return stats;
}

void lane_hurry(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    lane->hurried = true;
    lane->backoff = lane->aside_backoff = (struct backoff){0};
    lane->retry_at_ns = lane->aside_at_ns = lane->asked_until_ns;
    pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
}

void lane_wait(struct lane *lane, uint64_t deadline_ns)
{
    pthread_mutex_lock(&lane->lock);
    while (all_held(lane).parcels && MAX(lane->retry_at_ns, clock_monotonic_ns()) < deadline_ns)
        wait_until(lane, deadline_ns);
    lane->hurried = false;
    pthread_mutex_unlock(&lane->lock);
}
