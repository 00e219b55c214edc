#include "exporter/export/sender.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/export/delta.h"
#include "exporter/export/grpc_library.h"
#include "exporter/export/lane.h"
#include "exporter/export/outbox.h"
#include "exporter/export/transport.h"
#include "exporter/otlp/encode.h"
#include "exporter/otlp/json_encode.h"

/* Points are encoded a few at a time, which bounds the memory that a large snapshot takes. */
enum { POINTS_PER_PARCEL = 256, MAX_UNSENT_DELTAS = 20000 };

struct otlp_sender {
    const struct otlp_config *config;
    struct lane *lanes[OTLP_SIGNAL_COUNT]; /* NULL without an endpoint */
    struct outbox *outbox;                 /* NULL unless spans are replayed */
    struct delta delta;
};

int otlp_sender_new(const struct otlp_config *config, struct otlp_sender **ret_sender,
                    struct error *error)
{
    AUTO(otlp_sender_free) struct otlp_sender *sender = calloc(1, sizeof(*sender));

    if (!sender)
        return error_no_memory(error);
    sender->config = config;
    for (int signal = 0; signal < OTLP_SIGNAL_COUNT; signal++) {
        const struct otlp_target *target = &config->targets[signal];
        if (!target->url)
            continue;
        if (target->protocol == OTLP_GRPC && grpc_library_load(error) < 0)
            return -ENOENT;
        int result = lane_new(config, signal, &sender->lanes[signal]);
        if (result < 0)
            return error_set(error, result, "cannot start the OTLP exporter: %s",
                             strerror(-result));
    }
    *ret_sender = TAKE(sender);
    return 0;
}

void otlp_sender_free(struct otlp_sender *sender)
{
    if (!sender)
        return;
    for (int signal = 0; signal < OTLP_SIGNAL_COUNT; signal++)
        lane_free(sender->lanes[signal]);
    outbox_free(sender->outbox);
    delta_done(&sender->delta);
    free(sender);
}

static bool is_wanted(const struct otlp_sender *sender, enum otlp_signal signal)
{
    return sender->lanes[signal] || sender->config->targets[signal].console;
}

bool otlp_sender_wants_metrics(const struct otlp_sender *sender)
{
    return is_wanted(sender, OTLP_METRICS);
}

/* On standard error, since standard output belongs to the command that `exec` runs. */
static void print_request(const ProtobufCMessage *request)
{
    AUTO(free) char *line = NULL;
    size_t size = 0;

    if (otlp_json_encode(request, &line, &size) == 0)
        fwrite(line, 1, size, stderr);
}

/* `request` is NULL when it could not be built. */
static void export_request(struct otlp_sender *sender, enum otlp_signal signal,
                           const ProtobufCMessage *request, size_t items)
{
    if (request && sender->config->targets[signal].console)
        print_request(request);
    if (sender->lanes[signal])
        lane_push_request(sender->lanes[signal], request, items, NULL);
}

void otlp_sender_add_span(struct otlp_sender *sender, const struct span *span)
{
    AUTO_ARENA arena = {0};

    if (is_wanted(sender, OTLP_TRACES))
        export_request(sender, OTLP_TRACES, encode_span(&arena, span, &sender->config->span_limits),
                       1);
}

int otlp_sender_replay_from(struct otlp_sender *sender, struct store *store,
                            struct store_name table, uint64_t rate)
{
    return outbox_new(store, table, sender->lanes[OTLP_TRACES], &sender->config->span_limits, rate,
                      &sender->outbox);
}

static bool replays(const struct otlp_sender *sender)
{
    return sender->outbox && sender->lanes[OTLP_TRACES];
}

int otlp_sender_store_span(struct otlp_sender *sender, struct store *store,
                           const struct trace_id *run, int64_t slice, const struct span *span,
                           struct error *error)
{
    AUTO_ARENA arena = {0};

    if (!sender->outbox) {
        otlp_sender_add_span(sender, span);
        return store_append(store, run, slice, span, error);
    }
    const ProtobufCMessage *printed = sender->config->targets[OTLP_TRACES].console
                                          ? encode_span(&arena, span, &sender->config->span_limits)
                                          : NULL;
    if (printed)
        print_request(printed);
    return outbox_add(sender->outbox, run, slice, span, error);
}

void otlp_sender_tick(struct otlp_sender *sender)
{
    if (replays(sender))
        outbox_tick(sender->outbox);
}

bool otlp_sender_await_room(struct otlp_sender *sender, uint64_t timeout_ns)
{
    enum { PAUSE_US = 5000 };
    uint64_t deadline_ns = clock_monotonic_ns() + timeout_ns;

    while (!lane_has_room(sender->lanes[OTLP_TRACES])) {
        if (clock_monotonic_ns() > deadline_ns)
            return false;
        usleep(PAUSE_US);
    }
    return true;
}

uint64_t otlp_sender_spans_delivered(struct otlp_sender *sender)
{
    return lane_stats(sender->lanes[OTLP_TRACES]).exported;
}

uint64_t otlp_sender_spans_left(struct otlp_sender *sender)
{
    return replays(sender) ? outbox_settle(sender->outbox) : 0;
}

/* Returns false, having done nothing, if fewer points must be taken. */
static bool export_points(struct otlp_sender *sender, const struct metric_set *metrics,
                          size_t first, size_t count)
{
    AUTO_ARENA arena = {0};
    const ProtobufCMessage *request =
        encode_metrics(&arena, metrics, first, count, &sender->config->metric_options);
    struct lane *lane = sender->lanes[OTLP_METRICS];
    /* Half, so that a batch which proves too large can still be split. */
    size_t most = (lane ? lane_stats(lane).batch_bytes : OTLP_MAX_REQUEST_BYTES) / 2;

    if (request && count > 1 && protobuf_c_message_get_packed_size(request) > most)
        return false;
    export_request(sender, OTLP_METRICS, request, count);
    return true;
}

static void export_metrics(struct otlp_sender *sender, const struct metric_set *metrics)
{
    size_t total = encode_count_points(metrics);

    for (size_t first = 0, count; first < total; first += count) {
        count = total - first < POINTS_PER_PARCEL ? total - first : POINTS_PER_PARCEL;
        while (!export_points(sender, metrics, first, count))
            count /= 2;
    }
}

static void export_deltas(struct otlp_sender *sender)
{
    export_metrics(sender, &sender->delta.unsent.metrics);
    delta_mark_sent(&sender->delta);
}

void otlp_sender_add_metrics(struct otlp_sender *sender, const struct metric_set *metrics)
{
    struct lane *lane = sender->lanes[OTLP_METRICS];

    if (!otlp_sender_wants_metrics(sender))
        return;
    if (!sender->config->metric_options.delta) {
        if (lane)
            lane_supersede(lane);
        export_metrics(sender, metrics);
        return;
    }
    /* Behind a backlog, deltas add up into a longer one rather than fill the queue. */
    bool backlog = lane && lane_stats(lane).queued.size >= OTLP_MAX_REQUEST_BYTES;
    if (delta_add(&sender->delta, metrics) == 0 &&
        (!backlog || encode_count_points(&sender->delta.unsent.metrics) > MAX_UNSENT_DELTAS))
        export_deltas(sender);
}

static void add_lane_health(const struct lane_stats *stats, const char *signal, struct arena *arena,
                            struct metric_set *metrics)
{
    static const struct metric exported = METRIC_COUNT_OF(
                                   "runprobe.agent.export.exported", "{item}",
                                   "Spans or data points that the receiver accepted"),
                               rejected = METRIC_COUNT_OF(
                                   "runprobe.agent.export.rejected", "{item}",
                                   "Spans or data points that a partial success left out"),
                               dropped = METRIC_COUNT_OF("runprobe.agent.export.dropped", "{item}",
                                                         "Spans or data points given up on"),
                               retries =
                                   METRIC_COUNT_OF("runprobe.agent.export.retries", "{request}",
                                                   "Attempts that failed and will be made again"),
                               depth =
                                   METRIC_LEVEL_OF("runprobe.agent.export.queue.depth", "{item}",
                                                   "Spans or data points that wait to be sent"),
                               size = METRIC_LEVEL_OF("runprobe.agent.export.queue.size", "By",
                                                      "Size of what waits to be sent");
    const char *const *labels = LABELS("runprobe.export.signal", signal);

    metric_set_put(arena, metrics, &exported, stats->exported, labels);
    metric_set_put(arena, metrics, &rejected, stats->rejected, labels);
    for (int reason = 0; reason < DROP_REASONS; reason++)
        metric_set_put(arena, metrics, &dropped, stats->dropped[reason],
                       LABELS(labels[0], signal, "error.type", lane_drop_name(reason)));
    metric_set_put(arena, metrics, &retries, stats->retries, labels);
    metric_set_put(arena, metrics, &depth, stats->queued.items, labels);
    metric_set_put(arena, metrics, &size, stats->queued.size, labels);
}

void otlp_sender_add_health(struct otlp_sender *sender, struct arena *arena,
                            struct metric_set *metrics)
{
    static const struct metric backlog =
        METRIC_LEVEL_OF("runprobe.agent.export.backlog", "By",
                        "Stored spans that wait for the receiver to take them");

    if (replays(sender))
        metric_set_put(arena, metrics, &backlog, outbox_backlog(sender->outbox),
                       LABELS("runprobe.export.signal", "traces"));
    for (int signal = 0; signal < OTLP_SIGNAL_COUNT; signal++) {
        if (!sender->lanes[signal])
            continue;
        struct lane_stats stats = lane_stats(sender->lanes[signal]);
        add_lane_health(&stats, signal == OTLP_TRACES ? "traces" : "metrics", arena, metrics);
    }
}

static const char *cause_of_loss(const struct lane_stats *stats)
{
    if (stats->last_failure.text[0])
        return stats->last_failure.text;
    for (int reason = 0; reason < DROP_REASONS; reason++)
        if (stats->dropped[reason])
            return lane_drop_name(reason);
    return stats->rejected ? "rejected" : "no answer in time";
}

static void describe_loss(struct otlp_sender *sender, enum otlp_signal signal, struct error *losses)
{
    const struct otlp_target *target = &sender->config->targets[signal];
    struct lane_stats stats = lane_stats(sender->lanes[signal]);
    uint64_t lost = stats.queued.items + stats.rejected;

    for (int reason = 0; reason < DROP_REASONS; reason++)
        lost += stats.dropped[reason];
    /* The lane has told of the unserved, and what to do. */
    if (lost > stats.unserved)
        error_format(losses, "%s%s%" PRIu64 " of %" PRIu64 " %s did not reach %.64s:%s (%.140s)",
                     losses->text, losses->text[0] ? "; " : "", lost, lost + stats.exported,
                     lane_item_name(signal), target->host, target->port, cause_of_loss(&stats));
}

int otlp_sender_flush(struct otlp_sender *sender, uint64_t timeout_ns, struct error *error)
{
    struct error losses = {""};
    uint64_t deadline_ns;

    if (__builtin_add_overflow(clock_monotonic_ns(), timeout_ns, &deadline_ns))
        deadline_ns = UINT64_MAX;
    export_deltas(sender);
    if (replays(sender))
        outbox_hurry(sender->outbox, timeout_ns);
    for (int signal = 0; signal < OTLP_SIGNAL_COUNT; signal++)
        if (sender->lanes[signal])
            lane_hurry(sender->lanes[signal]);
    for (int signal = 0; signal < OTLP_SIGNAL_COUNT; signal++) {
        if (!sender->lanes[signal])
            continue;
        lane_wait(sender->lanes[signal], deadline_ns);
        describe_loss(sender, signal, &losses);
    }
    uint64_t kept = otlp_sender_spans_left(sender);
    if (kept)
        error_format(&losses, "%s%s%" PRIu64 " spans wait in the store", losses.text,
                     losses.text[0] ? "; " : "", kept);
    return losses.text[0] ? error_set(error, -EIO, "%s", losses.text) : 0;
}
