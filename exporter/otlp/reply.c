#include "exporter/otlp/reply.h"

#include <jansson.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "proto/metrics.pb-c.h"
#include "proto/rpc.pb-c.h"
#include "proto/trace.pb-c.h"

static void note(struct outcome *outcome, int64_t rejected, const char *message)
{
    outcome->rejected = rejected > 0 ? rejected : 0;
    TEXT_COPY(outcome->why.text, message);
}

static void read_trace_response(const void *bytes, size_t size, struct outcome *outcome)
{
    Otlp__ExportTraceServiceResponse *response =
        otlp__export_trace_service_response__unpack(NULL, size, bytes);

    if (response && response->partial_success)
        note(outcome, response->partial_success->rejected_spans,
             response->partial_success->error_message);
    otlp__export_trace_service_response__free_unpacked(response, NULL);
}

static void read_metrics_response(const void *bytes, size_t size, struct outcome *outcome)
{
    Otlp__ExportMetricsServiceResponse *response =
        otlp__export_metrics_service_response__unpack(NULL, size, bytes);

    if (response && response->partial_success)
        note(outcome, response->partial_success->rejected_data_points,
             response->partial_success->error_message);
    otlp__export_metrics_service_response__free_unpacked(response, NULL);
}

void reply_read_success(enum otlp_signal signal, const void *bytes, size_t size,
                        struct outcome *outcome)
{
    if (signal == OTLP_TRACES)
        read_trace_response(bytes, size, outcome);
    else
        read_metrics_response(bytes, size, outcome);
}

static bool read_retry_info(const Rpc__Any *detail, struct outcome *outcome)
{
    if (!text_ends_with(detail->type_url, "/google.rpc.RetryInfo"))
        return false;
    Rpc__RetryInfo *info = rpc__retry_info__unpack(NULL, detail->value.len, detail->value.data);
    if (!info)
        return false;
    const Rpc__Duration *delay = info->retry_delay;
    if (delay && delay->seconds >= 0 && delay->nanos >= 0)
        outcome->delay_ns =
            delay->seconds > INT32_MAX ? UINT64_MAX : delay->seconds * NS_PER_S + delay->nanos;
    rpc__retry_info__free_unpacked(info, NULL);
    return true;
}

bool reply_read_status(const void *bytes, size_t size, struct outcome *outcome)
{
    Rpc__Status *status = rpc__status__unpack(NULL, size, bytes);
    bool has_retry_info = false;

    if (!status)
        return false;
    note(outcome, 0, status->message);
    for (size_t i = 0; i < status->n_details; i++)
        has_retry_info |= read_retry_info(status->details[i], outcome);
    rpc__status__free_unpacked(status, NULL);
    return has_retry_info;
}

void reply_read_json(const char *text, size_t size, struct outcome *outcome)
{
    json_t *root = json_loadb(text, size, 0, NULL);
    const json_t *partial = json_object_get(root, "partialSuccess");
    const json_t *rejected =
        json_object_get(partial, "rejectedSpans") ?: json_object_get(partial, "rejectedDataPoints");
    const json_t *message =
        json_object_get(partial, "errorMessage") ?: json_object_get(root, "message");
    const char *digits = json_string_value(rejected);

    note(outcome, digits ? strtoll(digits, NULL, 10) : json_integer_value(rejected),
         json_string_value(message));
    json_decref(root);
}

void reply_hide_secret(const char *value, struct outcome *outcome)
{
    enum { SHORTEST_SECRET = 8, TELLING_PREFIX = 16 };
    const char *space = strrchr(value, ' '), *secret = space ? space + 1 : value;
    size_t length = strnlen(secret, TELLING_PREFIX);
    char *text = outcome->why.text;
    char *quote = length < SHORTEST_SECRET ? NULL : memmem(text, strlen(text), secret, length);

    if (quote)
        memcpy(quote, "[...]", sizeof("[...]"));
}
