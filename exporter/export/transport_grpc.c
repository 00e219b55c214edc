/* gRPC's own threads wake several times a second, so it runs only while there is work. */
#include "exporter/export/transport.h"

#include <pthread.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/export/env_value.h"
#include "exporter/export/grpc_channel.h"
#include "exporter/otlp/reply.h"

struct grpc_transport {
    struct transport base;
    const struct otlp_target *target;
    enum otlp_signal signal;
    grpc_completion_queue *queue; /* NULL at rest */
    grpc_channel *channel;

    pthread_mutex_t lock; /* for the rest */
    grpc_call *call;
    bool cancelled;
};

struct answer {
    grpc_metadata_array headers, trailers;
    grpc_byte_buffer *message;
    grpc_status_code status;
    grpc_slice details;
};

static void connect_if_needed(struct grpc_transport *grpc)
{
    if (!grpc->queue) {
        libgrpc.grpc_init();
        grpc->queue = libgrpc.grpc_completion_queue_create_for_pluck(NULL);
    }
    if (!grpc->channel)
        grpc->channel = otlp_grpc_channel_new(grpc->target);
}

static void disconnect(struct grpc_transport *grpc)
{
    if (grpc->channel)
        libgrpc.grpc_channel_destroy(TAKE(grpc->channel));
}

static void rest(struct transport *transport)
{
    struct grpc_transport *grpc = (struct grpc_transport *)transport;

    if (!grpc->queue)
        return;
    disconnect(grpc);
    libgrpc.grpc_completion_queue_shutdown(grpc->queue);
    libgrpc.grpc_completion_queue_destroy(TAKE(grpc->queue));
    libgrpc.grpc_shutdown_blocking();
}

static void begin_call(struct grpc_transport *grpc)
{
    static const char *const methods[] = {
        [OTLP_TRACES] = "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        [OTLP_METRICS] = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"};
    uint64_t timeout_ms = grpc->target->timeout_ms;
    gpr_timespec deadline =
        timeout_ms ? libgrpc.gpr_time_add(libgrpc.gpr_now(GPR_CLOCK_MONOTONIC),
                                          libgrpc.gpr_time_from_millis(timeout_ms, GPR_TIMESPAN))
                   : libgrpc.gpr_inf_future(GPR_CLOCK_MONOTONIC);
    grpc_call *call = libgrpc.grpc_channel_create_call(
        grpc->channel, NULL, GRPC_PROPAGATE_DEFAULTS, grpc->queue,
        libgrpc.grpc_slice_from_static_string(methods[grpc->signal]), NULL, deadline, NULL);

    pthread_mutex_lock(&grpc->lock);
    grpc->call = call;
    if (grpc->cancelled)
        libgrpc.grpc_call_cancel(call, NULL);
    pthread_mutex_unlock(&grpc->lock);
}

static void end_call(struct grpc_transport *grpc)
{
    pthread_mutex_lock(&grpc->lock);
    libgrpc.grpc_call_unref(TAKE(grpc->call));
    pthread_mutex_unlock(&grpc->lock);
}

static bool run_call(struct grpc_transport *grpc, grpc_byte_buffer *request, struct answer *answer)
{
    const struct otlp_target *target = grpc->target;
    grpc_metadata metadata[ENV_MAX_PAIRS] = {0};
    const grpc_op steps[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA,
         .data.send_initial_metadata = {.count = target->header_count, .metadata = metadata}},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {request}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&answer->headers}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&answer->message}},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&answer->trailers, &answer->status, &answer->details,
                                        NULL}},
    };

    for (size_t i = 0; i < target->header_count; i++) {
        metadata[i].key = libgrpc.grpc_slice_from_static_string(target->headers[i].name);
        metadata[i].value = libgrpc.grpc_slice_from_static_string(target->headers[i].value);
    }
    if (libgrpc.grpc_call_start_batch(grpc->call, steps, ARRAY_SIZE(steps), answer, NULL) !=
        GRPC_CALL_OK)
        return false;
    libgrpc.grpc_completion_queue_pluck(grpc->queue, answer,
                                        libgrpc.gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    return true;
}

static void read_success(enum otlp_signal signal, grpc_byte_buffer *message,
                         struct outcome *outcome)
{
    grpc_byte_buffer_reader reader;

    outcome->verdict = VERDICT_ACCEPTED;
    if (!message || !libgrpc.grpc_byte_buffer_reader_init(&reader, message))
        return;
    grpc_slice bytes = libgrpc.grpc_byte_buffer_reader_readall(&reader);
    reply_read_success(signal, GRPC_SLICE_START_PTR(bytes), GRPC_SLICE_LENGTH(bytes), outcome);
    libgrpc.grpc_slice_unref(bytes);
    libgrpc.grpc_byte_buffer_reader_destroy(&reader);
}

static bool read_retry_info(const grpc_metadata_array *trailers, struct outcome *outcome)
{
    for (size_t i = 0; i < trailers->count; i++) {
        grpc_slice value = trailers->metadata[i].value;
        if (libgrpc.grpc_slice_str_cmp(trailers->metadata[i].key, "grpc-status-details-bin") == 0)
            return reply_read_status(GRPC_SLICE_START_PTR(value), GRPC_SLICE_LENGTH(value),
                                     outcome);
    }
    return false;
}

static enum verdict verdict_of_failure(grpc_status_code status, bool has_retry_info)
{
    if (status == GRPC_STATUS_CANCELLED || status == GRPC_STATUS_DEADLINE_EXCEEDED ||
        status == GRPC_STATUS_ABORTED || status == GRPC_STATUS_OUT_OF_RANGE ||
        status == GRPC_STATUS_UNAVAILABLE || status == GRPC_STATUS_DATA_LOSS)
        return VERDICT_RETRY;
    if (status == GRPC_STATUS_RESOURCE_EXHAUSTED)
        return has_retry_info ? VERDICT_RETRY : VERDICT_TOO_LARGE;
    return status == GRPC_STATUS_INVALID_ARGUMENT ? VERDICT_INVALID : VERDICT_REFUSED;
}

static void read_failure(const struct answer *answer, struct outcome *outcome)
{
    bool has_retry_info = read_retry_info(&answer->trailers, outcome);
    char details[sizeof(outcome->why.text)];

    text_clean(details, sizeof(details), (const char *)GRPC_SLICE_START_PTR(answer->details),
               GRPC_SLICE_LENGTH(answer->details));
    outcome->verdict = verdict_of_failure(answer->status, has_retry_info);
    outcome->unserved = answer->status == GRPC_STATUS_UNIMPLEMENTED;
    error_format(&outcome->why, "gRPC status %d: %s", answer->status, details);
}

static void answer_done(struct answer *answer)
{
    libgrpc.grpc_metadata_array_destroy(&answer->headers);
    libgrpc.grpc_metadata_array_destroy(&answer->trailers);
    libgrpc.grpc_byte_buffer_destroy(answer->message);
    libgrpc.grpc_slice_unref(answer->details);
}

static struct outcome send_request(struct transport *transport, const uint8_t *request, size_t size)
{
    struct grpc_transport *grpc = (struct grpc_transport *)transport;
    struct outcome outcome = {.verdict = VERDICT_REFUSED};
    struct answer answer = {.status = GRPC_STATUS_UNKNOWN};

    connect_if_needed(grpc);
    grpc_slice bytes = libgrpc.grpc_slice_from_copied_buffer((const char *)request, size);
    grpc_byte_buffer *message = libgrpc.grpc_raw_byte_buffer_create(&bytes, 1);
    begin_call(grpc);
    if (!run_call(grpc, message, &answer))
        error_format(&outcome.why, "gRPC cannot send the headers in OTEL_EXPORTER_OTLP_HEADERS");
    else if (answer.status == GRPC_STATUS_OK)
        read_success(grpc->signal, answer.message, &outcome);
    else
        read_failure(&answer, &outcome);
    answer_done(&answer);
    end_call(grpc);
    libgrpc.grpc_byte_buffer_destroy(message);
    libgrpc.grpc_slice_unref(bytes);
    /* The next attempt looks up the name and reads the certificates again, with no back-off. */
    if (outcome.verdict == VERDICT_RETRY || outcome.verdict == VERDICT_REFUSED)
        disconnect(grpc);
    return outcome;
}

static void cancel(struct transport *transport)
{
    struct grpc_transport *grpc = (struct grpc_transport *)transport;

    pthread_mutex_lock(&grpc->lock);
    grpc->cancelled = true;
    if (grpc->call)
        libgrpc.grpc_call_cancel(grpc->call, NULL);
    pthread_mutex_unlock(&grpc->lock);
}

static void destroy(struct transport *transport)
{
    rest(transport);
    pthread_mutex_destroy(&((struct grpc_transport *)transport)->lock);
    free(transport);
}

struct transport *transport_grpc_new(const struct otlp_target *target, enum otlp_signal signal)
{
    struct grpc_transport *grpc = malloc(sizeof(*grpc));

    if (!grpc)
        return NULL;
    *grpc = (struct grpc_transport){.base = {send_request, rest, cancel, destroy},
                                    .target = target,
                                    .signal = signal,
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    return &grpc->base;
}
