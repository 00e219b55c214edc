/* Jaeger, through its v3 HTTP API. */
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/remote/source.h"

enum {
    LOOK_BACK_S = 14 * 86400,
    CLOCK_SKEW_S = 3600,
    MAX_FIRST_DEPTH = 256,
    MAX_DEPTH = 10000,
    DEPTH_STEP = 4,
};

/* {"runprobe.span.sequence":"0"}. A Jaeger that cannot filter by attribute ignores it. */
#define FIRST_SPANS "%7B%22runprobe.span.sequence%22%3A%220%22%7D"

struct page {
    struct run_search *search;
    struct trace_id last_trace;
    size_t traces;
};

static int note_span(void *context, const struct span *span)
{
    struct page *page = context;

    page->traces += memcmp(&page->last_trace, &span->trace_id, sizeof(span->trace_id)) != 0;
    page->last_trace = span->trace_id;
    return run_search_add(page->search, attrs_string(&span->attrs, "ml.run.id"), span->start_ns);
}

static const char *format_from_now(char out[32], time_t offset_s)
{
    time_t seconds = (time_t)(clock_wall_ns() / NS_PER_S) + offset_s;
    struct tm time;

    strftime(out, 32, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &time));
    return out;
}

static int find_traces(struct page *page, size_t depth, struct error *error)
{
    struct remote_server *server = page->search->server;
    char path[512], from[32], to[32];
    AUTO_RESPONSE reply = {0};

    /* Versions differ in their name for the depth. */
    snprintf(path, sizeof(path),
             "/api/v3/traces?query.service_name=runprobe&query.start_time_min=%s"
             "&query.start_time_max=%s&query.num_traces=%zu&query.search_depth=%zu"
             "&query.raw_traces=true&query.attributes=%s",
             format_from_now(from, -LOOK_BACK_S), format_from_now(to, CLOCK_SKEW_S), depth, depth,
             FIRST_SPANS);
    int result = backend_get(&jaeger_backend, server, path, &reply, error);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    return backend_decode(&jaeger_backend, server, &reply, note_span, page, error);
}

/*
 * The API has no paging, and returns whole traces, of which a run has many. So the search goes
 * deeper until it has enough runs, and less deep if even its first reply is too large.
 */
static int search_jaeger(struct run_search *search, struct error *error)
{
    size_t depth = MIN(2 * MIN(search->wanted, MAX_DEPTH) + 1, MAX_FIRST_DEPTH);
    bool at_limit = false;

    for (;;) {
        struct page page = {.search = search};
        int result = find_traces(&page, depth, error);

        at_limit |= result == -EMSGSIZE || depth == MAX_DEPTH;
        if (result == -EMSGSIZE && search->count == 0 && depth > 1)
            depth = MAX(depth / DEPTH_STEP, 1);
        else if (result < 0 && (result != -EMSGSIZE || search->count == 0))
            return result;
        else if (result == 0 && (page.traces < depth || search->count >= search->wanted))
            return 0;
        else if (at_limit)
            break;
        else
            depth = MIN(depth * DEPTH_STEP, MAX_DEPTH);
    }
    log_warn("%s has more traces than one search can return, so older runs are not listed",
             remote_server_url(search->server));
    return 0;
}

const struct remote_backend jaeger_backend = {
    .api = "Jaeger's v3 API",
    .trace_path = "/api/v3/traces/",
    .trace_query = "?raw_traces=true", /* as they were sent, with no clock adjustment */
    .search = search_jaeger,
};
