/* Tempo, through its HTTP API. */
#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/remote/source.h"

/* Tempo refuses a search of more than seven days. */
enum { SEARCH_RANGE_S = 7 * 86400, CLOCK_SKEW_S = 60, MAX_TRACES = 10000 };

/* The first span of each pod. Without the hint, Tempo returns any traces that match. */
static const char first_spans[] =
    "{ resource.service.name = \"runprobe\" && span.\"runprobe.span.sequence\" = 0 }"
    " | select(span.\"ml.run.id\") with (most_recent=true)";

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool is_partial(const struct http_response *reply)
{
    json_auto_t *root = strcasestr(reply->body, "\"PARTIAL\"")
                            ? json_loadb(reply->body, reply->body_size, JSON_ALLOW_NUL, NULL)
                            : NULL;

    return strcasecmp(json_string_value(json_object_get(root, "status")) ?: "", "PARTIAL") == 0;
}

/* `out` takes three bytes for each of `text`. */
static void url_encode(char *out, const char *text)
{
    for (; *text; text++)
        out += isalnum((unsigned char)*text) ? snprintf(out, 2, "%c", *text)
                                             : snprintf(out, 4, "%%%02X", (unsigned char)*text);
}

static const char *run_id_of(const json_t *trace)
{
    const json_t *set =
        json_array_get(json_object_get(trace, "spanSets"), 0) ?: json_object_get(trace, "spanSet");
    const json_t *span = json_array_get(json_object_get(set, "spans"), 0);
    const json_t *attributes = json_object_get(span, "attributes");

    for (size_t i = 0; i < json_array_size(attributes); i++) {
        const json_t *pair = json_array_get(attributes, i);
        if (is_text(json_object_get(pair, "key"), "ml.run.id"))
            return json_string_value(
                json_object_get(json_object_get(pair, "value"), "stringValue"));
    }
    return NULL;
}

static int add_found(struct run_search *search, const struct http_response *reply,
                     struct error *error)
{
    json_auto_t *root = json_loadb(reply->body, reply->body_size, JSON_ALLOW_NUL, NULL);
    const json_t *traces = json_object_get(root, "traces");

    if (!json_is_object(root))
        return error_set(error, -EBADMSG, "the reply from %s is not JSON; check that it serves %s",
                         remote_server_url(search->server), tempo_backend.api);
    for (size_t i = 0; i < json_array_size(traces); i++) {
        const json_t *trace = json_array_get(traces, i);
        const char *start = json_string_value(json_object_get(trace, "startTimeUnixNano"));
        if (run_search_add(search, run_id_of(trace), strtoull(start ?: "0", NULL, 10)) < 0)
            return error_no_memory(error);
    }
    return 0;
}

static int search_tempo(struct run_search *search, struct error *error)
{
    uint64_t end_s = clock_wall_ns() / NS_PER_S + CLOCK_SKEW_S;
    char query[3 * sizeof(first_spans)], path[sizeof(query) + 128];
    /* A run can match in several traces. */
    size_t limit = 2 * MIN(search->wanted, MAX_TRACES / 2);
    AUTO_RESPONSE reply = {0};

    url_encode(query, first_spans);
    snprintf(path, sizeof(path), "/api/search?q=%s&spss=1&limit=%zu&start=%" PRIu64 "&end=%" PRIu64,
             query, limit, end_s - SEARCH_RANGE_S, end_s);
    return backend_get(&tempo_backend, search->server, path, &reply, error)
               ?: add_found(search, &reply, error);
}

const struct remote_backend tempo_backend = {
    .api = "Tempo's API with /api/v2/traces",
    .trace_path = "/api/v2/traces/",
    .trace_query = "?span_pruning=false", /* pruning would merge spans that must be added up */
    .is_partial = is_partial,
    .search = search_tempo,
};
