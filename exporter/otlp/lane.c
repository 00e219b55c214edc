#include "exporter/otlp/lane.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "exporter/otlp/backoff.h"
#include "exporter/otlp/reply.h"
#include "exporter/otlp/transport.h"

#define NEVER UINT64_MAX
#define REST_AFTER_NS (2 * NS_PER_S)

enum lane_state { STATE_WELL, STATE_WARNED, STATE_REJECTING, STATE_RETRYING, STATE_REFUSED };

struct lane {
    const struct otlp_target *target;
    enum otlp_signal signal;
    uint64_t delay_ns;
    size_t max_items, max_batch_items;
    struct transport *transport;
    pthread_t thread;
    bool started;
    enum lane_state state; /* the thread's own */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct queue queue;
    struct lane_stats stats;
    struct backoff backoff;
    uint64_t retry_at_ns, asked_until_ns, rest_at_ns;
    bool hurried, dropping;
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
    struct timespec time = {time_ns / NS_PER_S, time_ns % NS_PER_S};

    if (time_ns == NEVER)
        pthread_cond_wait(&lane->changed, &lane->lock);
    else
        pthread_cond_clockwait(&lane->changed, &lane->lock, CLOCK_MONOTONIC, &time);
}

static uint64_t next_attempt_ns(const struct lane *lane)
{
    const struct queue *queue = &lane->queue;

    if (!queue->head)
        return NEVER;
    bool full =
        queue->held.items >= lane->max_batch_items || queue->held.size >= OTLP_MAX_REQUEST_BYTES;
    uint64_t ready_ns = full || lane->hurried ? 0 : queue->head->queued_ns + lane->delay_ns;
    return MAX(ready_ns, lane->retry_at_ns);
}

static enum lane_state state_after(const struct outcome *outcome)
{
    if (outcome->verdict != VERDICT_ACCEPTED)
        return outcome->verdict == VERDICT_RETRY ? STATE_RETRYING : STATE_REFUSED;
    return outcome->rejected ? STATE_REJECTING : outcome->why.text[0] ? STATE_WARNED : STATE_WELL;
}

static void log_change(struct lane *lane, const struct outcome *outcome)
{
    static const char *const news[] = {[STATE_WELL] = "are delivered again",
                                       [STATE_WARNED] = "are accepted with a warning: ",
                                       [STATE_REJECTING] = "are partly rejected: ",
                                       [STATE_RETRYING] = "cannot be sent, and will be retried: ",
                                       [STATE_REFUSED] = "are refused, and dropped: "};
    enum lane_state state = state_after(outcome);

    if (state != lane->state)
        log_write(state == STATE_WELL ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, "%s for %s:%s %s%s",
                  lane_item_name(lane->signal), lane->target->host, lane->target->port, news[state],
                  outcome->why.text);
    lane->state = state;
}

static void plan_retry(struct lane *lane, uint64_t asked_ns)
{
    uint64_t now_ns = clock_monotonic_ns();
    uint32_t random = now_ns;

    (void)!getrandom(&random, sizeof(random), GRND_NONBLOCK);
    lane->retry_at_ns = now_ns + backoff_next_ns(&lane->backoff, asked_ns, lane->hurried, random);
    lane->asked_until_ns = now_ns + MIN(asked_ns, BACKOFF_MAX_ASKED_NS);
    lane->stats.retries++;
}

static void settle(struct lane *lane, const struct outcome *outcome)
{
    size_t items = lane->queue.batch.items, rejected = MIN(outcome->rejected, items);

    if (outcome->verdict == VERDICT_ACCEPTED) {
        lane->stats.exported += items - rejected;
        lane->stats.rejected += rejected;
    } else if (outcome->verdict == VERDICT_REFUSED) {
        lane->stats.dropped[DROP_REFUSED] += items;
    }
    if (outcome->verdict == VERDICT_RETRY)
        plan_retry(lane, outcome->delay_ns);
    else
        lane->backoff = (struct backoff){0};
    if (outcome->verdict != VERDICT_ACCEPTED || rejected)
        lane->stats.last_failure = outcome->why;
    lane->stats.retrying = outcome->verdict == VERDICT_RETRY;
    queue_end_batch(&lane->queue, lane->stats.retrying);
    lane->dropping &= lane->queue.head != NULL;
    lane->rest_at_ns = lane->transport->rest ? clock_monotonic_ns() + REST_AFTER_NS : NEVER;
    pthread_cond_broadcast(&lane->changed);
}

/* Lets go of the lock while it sends or logs, so that neither holds up the caller's loop. */
static void attempt(struct lane *lane)
{
    AUTO(free)
    uint8_t *request =
        queue_begin_batch(&lane->queue, lane->max_batch_items, OTLP_MAX_REQUEST_BYTES);
    size_t size = lane->queue.batch.size;
    struct outcome outcome = {.verdict = VERDICT_RETRY, .why = {"out of memory"}};

    pthread_mutex_unlock(&lane->lock);
    if (request)
        outcome = lane->transport->send(lane->transport, request, size);
    reply_hide_secrets(lane->target, &outcome);
    if (!lane->stopping)
        log_change(lane, &outcome);
    pthread_mutex_lock(&lane->lock);
    settle(lane, &outcome);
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
            attempt(lane);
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

static bool has_room(const struct lane *lane, size_t items, size_t size)
{
    const struct load *held = &lane->queue.held;

    return held->items + items <= lane->max_items && held->size + size <= LANE_MAX_QUEUED_BYTES;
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
    lane->stats.taken += fits;
    if (fits)
        queue_push(&lane->queue, parcel);
    if (next_attempt_ns(lane) < planned_ns)
        pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
    if (!fits) {
        lane_count_drop(lane, DROP_QUEUE_FULL, parcel->items);
        free(parcel);
    }
}

void lane_push_request(struct lane *lane, const ProtobufCMessage *request, size_t items)
{
    size_t size = request ? protobuf_c_message_get_packed_size(request) : 0;
    bool too_large = size > OTLP_MAX_REQUEST_BYTES;
    struct parcel *parcel = request && !too_large ? malloc(sizeof(*parcel) + size) : NULL;

    if (!parcel) {
        lane_count_drop(lane, too_large ? DROP_TOO_LARGE : DROP_NO_MEMORY, items);
        return;
    }
    *parcel = (struct parcel){.items = items, .size = size};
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
    stats.queued = lane->queue.held;
    pthread_mutex_unlock(&lane->lock);
    return stats;
}

void lane_hurry(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    lane->hurried = true;
    lane->backoff = (struct backoff){0};
    lane->retry_at_ns = lane->asked_until_ns;
    pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
}

void lane_wait(struct lane *lane, uint64_t deadline_ns)
{
    pthread_mutex_lock(&lane->lock);
    while (lane->queue.head && MAX(lane->retry_at_ns, clock_monotonic_ns()) < deadline_ns)
        wait_until(lane, deadline_ns);
    lane->hurried = false;
    pthread_mutex_unlock(&lane->lock);
}
