#include "exporter/export/transport.h"

#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/gzip.h"
#include "exporter/otlp/encode.h"
#include "exporter/otlp/json_encode.h"
#include "exporter/otlp/reply.h"

struct http_transport {
    struct transport base;
    const struct otlp_target *target;
    enum otlp_signal signal;
    struct http_client *client;
    const char **headers;
    size_t header_count;
    struct arena arena;
};

struct body {
    const void *bytes;
    size_t size;
    void *owned;
};

static void replace_body(struct body *body, void *bytes, size_t size)
{
    free(body->owned);
    *body = (struct body){bytes, size, bytes};
}

static bool convert_to_json(struct body *body, enum otlp_signal signal)
{
    ProtobufCMessage *message = protobuf_c_message_unpack(
        signal == OTLP_TRACES ? &otlp__export_trace_service_request__descriptor
                              : &otlp__export_metrics_service_request__descriptor,
        NULL, body->size, body->bytes);
    char *text = NULL;
    size_t size = 0;

    if (message && otlp_json_encode(message, &text, &size) == 0)
        replace_body(body, text, size);
    protobuf_c_message_free_unpacked(message, NULL);
    return text;
}

static bool compress_body(struct body *body)
{
    size_t size;
    void *packed = gzip_compress(body->bytes, body->size, &size);

    if (packed)
        replace_body(body, packed, size);
    return packed;
}

static enum verdict verdict_of_failure(long status)
{
    if (status == 408 || status == 429 || status == 502 || status == 503 || status == 504)
        return VERDICT_RETRY;
    if (status == 400 || status == 422)
        return VERDICT_INVALID;
    return status == 413 ? VERDICT_TOO_LARGE : VERDICT_REFUSED;
}

static void judge(const struct http_transport *http, const struct http_response *response,
                  struct outcome *outcome)
{
    long status = response->status;
    bool accepted = status / 100 == 2;

    if (http->target->protocol == OTLP_HTTP_JSON)
        reply_read_json(response->body, response->body_size, outcome);
    else if (accepted)
        reply_read_success(http->signal, response->body, response->body_size, outcome);
    else
        reply_read_status(response->body, response->body_size, outcome);
    if (accepted) {
        outcome->verdict = VERDICT_ACCEPTED;
        return;
    }
    outcome->verdict = verdict_of_failure(status);
    outcome->unserved = status == 404;
    if (response->retry_after_s)
        outcome->delay_ns =
            response->retry_after_s > INT32_MAX ? UINT64_MAX : response->retry_after_s * NS_PER_S;
    error_format(&outcome->why, "HTTP %ld%s%s", status, outcome->why.text[0] ? ": " : "",
                 outcome->why.text);
}

static void post(struct http_transport *http, const struct body *body, struct outcome *outcome)
{
    struct http_request request = {.url = http->target->url,
                                   .headers = http->headers,
                                   .body = body->bytes,
                                   .body_size = body->size,
                                   .tls = http->target->tls,
                                   .timeout_ms = http->target->timeout_ms,
                                   .max_body_size = OTLP_MAX_REPLY_BYTES};
    struct http_response response = {0};
    int result = http_send(http->client, &request, &response, &outcome->why);

    if (result == 0)
        judge(http, &response, outcome);
    else if (result == -EMSGSIZE)
        outcome->verdict = VERDICT_INVALID;
    http_response_done(&response);
}

static struct outcome send_request(struct transport *transport, const uint8_t *request, size_t size)
{
    struct http_transport *http = (struct http_transport *)transport;
    struct outcome outcome = {.verdict = VERDICT_RETRY};
    struct body body = {.bytes = request, .size = size};

    if ((http->target->protocol != OTLP_HTTP_JSON || convert_to_json(&body, http->signal)) &&
        (!http->target->gzip || compress_body(&body)))
        post(http, &body, &outcome);
    else
        error_format(&outcome.why, "out of memory");
    free(body.owned);
    return outcome;
}

static void cancel(struct transport *transport)
{
    http_client_cancel(((struct http_transport *)transport)->client);
}

static void destroy(struct transport *transport)
{
    struct http_transport *http = (struct http_transport *)transport;

    http_client_free(http->client);
    arena_done(&http->arena);
    free(http);
}

static void add_header(struct http_transport *http, const char *name, const char *value)
{
    size_t size = strlen(name) + strlen(value) + sizeof(": ");
    char *line = arena_alloc(&http->arena, size);

    if (!line)
        return;
    snprintf(line, size, "%s: %s", name, value);
    http->headers[http->header_count++] = line;
}

static void list_headers(struct http_transport *http)
{
    enum { OWN_HEADERS = 3 };
    const struct otlp_target *target = http->target;
    bool has_user_agent = false;

    http->headers =
        arena_alloc(&http->arena, (target->header_count + OWN_HEADERS + 1) * sizeof(char *));
    if (!http->headers)
        return;
    for (size_t i = 0; i < target->header_count; i++) {
        add_header(http, target->headers[i].name, target->headers[i].value);
        has_user_agent |= strcmp(target->headers[i].name, "user-agent") == 0;
    }
    add_header(http, "Content-Type",
               target->protocol == OTLP_HTTP_JSON ? "application/json" : "application/x-protobuf");
    if (target->gzip)
        add_header(http, "Content-Encoding", "gzip");
    if (!has_user_agent)
        add_header(http, "User-Agent", OTLP_USER_AGENT);
}

struct transport *transport_http_new(const struct otlp_target *target, enum otlp_signal signal)
{
    struct http_transport *http = calloc(1, sizeof(*http));

    if (!http)
        return NULL;
    http->base = (struct transport){.send = send_request, .cancel = cancel, .destroy = destroy};
    http->target = target;
    http->signal = signal;
    list_headers(http);
    if (!http->arena.failed && http_client_new(&http->client) == 0)
        return &http->base;
    destroy(&http->base);
    return NULL;
}
