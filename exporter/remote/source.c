#include "exporter/remote/source.h"

#include <string.h>
#include <sys/param.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/otlp/json_decode.h"

enum { HTTP_NOT_FOUND = 404 };

void backend_reply_done(struct backend_reply *reply)
{
    http_response_done(&reply->http);
    json_decref(reply->outline);
}

static int explain_fault(const struct remote_source *remote, int code, const char *fault,
                         struct error *error)
{
    if (code == -ENOMEM)
        return error_no_memory(error);
    return error_set(error, code, "the reply from %s is %s; check that it serves %s",
                     remote->source.name, fault, remote->backend->api);
}

int backend_refuse(const struct remote_source *remote, const struct backend_reply *reply,
                   struct error *error)
{
    struct remote_quote quote = remote_quote(remote->server, &reply->http);

    return error_set(error, -EIO,
                     "%s did not answer as %s does (HTTP %ld%s%s); check the URL and any gateway",
                     remote->source.name, remote->backend->api, reply->http.status,
                     quote.text[0] ? ": " : "", quote.text);
}

static bool tells_of_an_error(const json_t *outline)
{
    const json_t *one = json_object_get(outline, "error");

    return (one && !json_is_null(one)) || json_array_size(json_object_get(outline, "errors"));
}

int backend_get(const struct remote_source *remote, const char *path, struct backend_reply *reply,
                struct error *error)
{
    int result = remote_send(remote->server, path, NULL, &reply->http, error);

    if (!reply->http.body)
        return result == -ENOENT ? -EIO : result;
    reply->body = (struct json_part){reply->http.body, reply->http.body_size};
    int fault = json_part_outline(reply->body, &reply->outline);
    if (fault == -ENOMEM || (fault < 0 && result == 0))
        return explain_fault(remote, fault, json_part_fault(fault), error);
    if (reply->http.status == HTTP_NOT_FOUND || (result == 0 && tells_of_an_error(reply->outline)))
        return backend_refuse(remote, reply, error);
    return result;
}

int backend_load(const struct remote_source *remote, const struct backend_reply *reply,
                 const json_t *stand_in, json_t **ret_object, struct error *error)
{
    if (!json_is_object(stand_in))
        return backend_refuse(remote, reply, error);
    int fault = json_part_load(json_part_at(reply->body, stand_in), ret_object);
    return fault < 0 ? explain_fault(remote, fault, json_part_fault(fault), error) : 0;
}

int backend_decode(const struct remote_source *remote, const struct backend_reply *reply,
                   const char *wrapper, span_visitor visitor, void *context, struct error *error)
{
    struct error fault = {""};

    if (!json_is_object(json_object_get(reply->outline, wrapper)))
        return backend_refuse(remote, reply, error);
    int result =
        otlp_json_decode_spans(reply->body.text, reply->body.size, visitor, context, &fault);
    return result == -ENOMEM || fault.text[0] ? explain_fault(remote, result, fault.text, error)
                                              : result;
}

int trace_reading_visit(void *context, const struct span *span)
{
    struct trace_reading *reading = context;

    reading->spans++;
    return reading->visitor(reading->context, span);
}

static int read_trace(struct span_source *source, const struct trace_id *run, int64_t slice,
                      span_visitor visitor, void *context, size_t *damaged, struct error *error)
{
    struct remote_source *remote = (struct remote_source *)source;
    struct trace_reading reading = {run, slice, .visitor = visitor, .context = context};

    slice_trace_id(run, slice, &reading.trace);
    hex_encode(reading.hex, reading.trace.bytes, sizeof(reading.trace.bytes));
    int result = remote->backend->read_trace(remote, &reading, error);
    if (result != 0)
        return result;
    if (reading.is_partial && reading.spans == 0)
        return error_set(error, -ERANGE,
                         "%s has trace %s, but gave none of it; raise its size limit", source->name,
                         reading.hex);
    if (reading.is_partial) {
        log_warn("%s has only part of trace %s, which is over its size limit", source->name,
                 reading.hex);
        ++*damaged;
    }
    return reading.spans ? 0 : error_set(error, -ENOENT, "no such trace in %s", source->name);
}

static int last_heard_first(const void *left, const void *right)
{
    const struct found_run *a = left, *b = right;

    return COMPARE(b->latest_ns, a->latest_ns);
}

static int find_runs(struct span_source *source, const struct run_filter *filter, size_t wanted,
                     struct arena *arena, struct run_hits *ret_hits, struct error *error)
{
    struct remote_source *remote = (struct remote_source *)source;
    AUTO_SEARCH search = {filter, wanted, .name_trace = remote->name_trace};
    int result = remote->backend->search(remote, &search, error);
    struct run_hit *hits = result < 0 ? NULL : arena_alloc(arena, search.count * sizeof(*hits));

    if (!hits)
        return result ?: error_no_memory(error);
    if (search.count > 1)
        qsort(search.runs, search.count, sizeof(*search.runs), last_heard_first);
    for (size_t i = 0; i < search.count; i++)
        hits[i] = (struct run_hit){search.runs[i].trace, .start_ns = search.runs[i].earliest_ns};
    *ret_hits = (struct run_hits){hits, search.count, .stopped_short = search.stopped_short};
    if (search.count >= wanted)
        ret_hits->horizon_ns = search.runs[wanted - 1].latest_ns;
    return 0;
}

static void free_remote(struct span_source *source)
{
    struct remote_source *remote = (struct remote_source *)source;

    if (remote->state && remote->backend->state_done)
        remote->backend->state_done(remote->state);
    free(remote->state);
    remote_server_free(remote->server);
    free(remote);
}

int source_remote_new(const struct remote_backend *backend, const struct remote_access *access,
                      bool hurried, run_trace_namer name_trace, struct span_source **ret_source,
                      struct error *error)
{
    const struct remote_policy policy = {
        .token_scheme = "Bearer",
        .token_hint = "--source-token-file, RUNPROBE_SOURCE_TOKEN and --header",
        .attempts = hurried ? 2 : 5,
        .timeout_s = hurried ? 20 : 120,
        .max_pause_s = hurried ? 2 : 30,
        .max_reply_size = OTLP_JSON_MAX_BYTES,
    };
    struct remote_source *remote = malloc(sizeof(*remote));

    if (!remote)
        return error_no_memory(error);
    *remote = (struct remote_source){
        {.read_trace = read_trace, .find_runs = find_runs, .free = free_remote},
        backend,
        .name_trace = name_trace,
        .state = calloc(1, backend->state_size)};
    int result = remote->state ? remote_server_new(access, &policy, &remote->server, error)
                               : error_no_memory(error);
    if (result < 0) {
        free_remote(&remote->source);
        return result;
    }
    remote->source.name = remote_server_url(remote->server);
    *ret_source = &remote->source;
    return 0;
}
