#include <string.h>
#include <sys/param.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/model/slice.h"
#include "exporter/otlp/json_decode.h"
#include "exporter/remote/source.h"

struct remote_source {
    struct span_source source;
    const struct remote_backend *backend;
    struct remote_server *server;
    run_trace_namer name_trace;
};

struct found_run {
    struct trace_id id;
    uint64_t start_ns;
};

int backend_get(const struct remote_backend *backend, struct remote_server *server,
                const char *path, struct http_response *reply, struct error *error)
{
    int result = remote_send(server, path, NULL, reply, error);

    if (result == -ENOENT && (reply->body[0] == '<' || strstr(reply->body, "page not found")))
        return error_set(error, -EIO, "%s does not serve %s (HTTP 404); check the URL",
                         remote_server_url(server), backend->api);
    return result;
}

int backend_decode(const struct remote_backend *backend, struct remote_server *server,
                   const struct http_response *reply, span_visitor visitor, void *context,
                   struct error *error)
{
    struct error fault = {""};
    int result = otlp_json_decode_spans(reply->body, reply->body_size, visitor, context, &fault);

    if (result == -ENOMEM)
        return error_no_memory(error);
    if (fault.text[0])
        error_format(error, "the reply from %s is %s; check that it serves %s",
                     remote_server_url(server), fault.text, backend->api);
    return result;
}

struct counting_visitor {
    span_visitor visitor;
    void *context;
    size_t spans;
};

static int count_and_visit(void *context, const struct span *span)
{
    struct counting_visitor *counting = context;

    counting->spans++;
    return counting->visitor(counting->context, span);
}

static int read_trace(struct span_source *source, const struct trace_id *run, int64_t slice,
                      span_visitor visitor, void *context, size_t *damaged, struct error *error)
{
    const struct remote_source *remote = (struct remote_source *)source;
    const struct remote_backend *backend = remote->backend;
    struct counting_visitor counting = {visitor, context, 0};
    char hex[2 * sizeof(*run) + 1], path[128];
    AUTO_RESPONSE reply = {0};
    struct trace_id trace;

    slice_trace_id(run, slice, &trace);
    hex_encode(hex, trace.bytes, sizeof(trace.bytes));
    snprintf(path, sizeof(path), "%s%s%s", backend->trace_path, hex, backend->trace_query);
    int result = backend_get(backend, remote->server, path, &reply, error);
    if (result == 0)
        result = backend_decode(backend, remote->server, &reply, count_and_visit, &counting, error);
    if (result == 0 && backend->is_partial && backend->is_partial(&reply)) {
        log_warn("%s has only part of trace %s, which is over its size limit", source->name, hex);
        ++*damaged;
    }
    if (counting.spans == 0 && (result == 0 || result == -ENOENT))
        return error_set(error, -ENOENT, "no such trace in %s", source->name);
    return result;
}

int run_search_add(struct run_search *search, const char *run_id, uint64_t start_ns)
{
    struct trace_id id;
    size_t at = search->count;

    if (!run_id || !run_id[0])
        return 0;
    search->name_trace(run_id, id.bytes);
    /* Backwards, because a run's spans come together. */
    while (at > 0 && memcmp(&search->runs[at - 1].id, &id, sizeof(id)) != 0)
        at--;
    struct found_run *run =
        at ? &search->runs[at - 1] : ARENA_APPEND(&search->arena, search->runs, search->count);
    if (!run)
        return -ENOMEM;
    *run = (struct found_run){id, MAX(run->start_ns, start_ns)};
    return 0;
}

static int latest_first(const void *left, const void *right)
{
    const struct found_run *a = left, *b = right;

    return (a->start_ns < b->start_ns) - (a->start_ns > b->start_ns);
}

static int list_runs(struct span_source *source, size_t max, struct trace_id **ret_runs,
                     size_t *ret_count, struct error *error)
{
    const struct remote_source *remote = (struct remote_source *)source;
    struct run_search search = {remote->server, max, .name_trace = remote->name_trace};
    int result = remote->backend->search(&search, error);
    struct trace_id *ids = result == 0 ? calloc(search.count + 1, sizeof(*ids)) : NULL;

    if (ids) {
        if (search.count > 1)
            qsort(search.runs, search.count, sizeof(*search.runs), latest_first);
        for (size_t i = 0; i < search.count; i++)
            ids[i] = search.runs[i].id;
        *ret_runs = ids;
        *ret_count = MIN(search.count, max);
    }
    arena_done(&search.arena);
    return ids ? 0 : result ?: error_no_memory(error);
}

static void free_remote(struct span_source *source)
{
    remote_server_free(((struct remote_source *)source)->server);
    free(source);
}

int source_remote_new(const struct remote_backend *backend, const struct remote_access *access,
                      run_trace_namer name_trace, struct span_source **ret_source,
                      struct error *error)
{
    static const struct remote_policy policy = {
        .token_scheme = "Bearer",
        .token_hint = "--source-token-file, RUNPROBE_SOURCE_TOKEN and --header",
        .attempts = 5,
        .timeout_s = 120,
        .max_pause_s = 30,
        .max_reply_size = OTLP_JSON_MAX_BYTES,
    };
    AUTO(free) struct remote_source *remote = calloc(1, sizeof(*remote));
    int result = remote ? remote_server_new(access, &policy, &remote->server, error)
                        : error_no_memory(error);

    if (result < 0)
        return result;
    remote->source.read_trace = read_trace;
    remote->source.list_runs = list_runs;
    remote->source.free = free_remote;
    remote->source.name = remote_server_url(remote->server);
    remote->backend = backend;
    remote->name_trace = name_trace;
    *ret_source = &TAKE(remote)->source;
    return 0;
}
