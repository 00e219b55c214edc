/* Tempo, through its HTTP API. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/json_text.h"
#include "exporter/base/units.h"
#include "exporter/remote/source.h"

enum {
    HTTP_BAD_REQUEST = 400,
    DEFAULT_MAX_RANGE_S = 7 * 86400,
    CLOCK_SKEW_S = 60,
    PAGE_TRACES = 500,
    MAX_REQUESTS = 400, /* the whole look-back, an hour at a time */
    BUSY_RUN_HITS = 8,
    MAX_CONDITIONS_SIZE = 1500, /* before the last; gateways take URLs of 8 KiB */
};

/* What the tenant allows, once a refusal has told. */
struct tempo {
    uint64_t max_range_s, max_traces;
};

struct page {
    uint64_t start_s, end_s, limit;
    size_t traces;
    uint64_t oldest_s;
};

/* An absent trace is an empty one: this API has no 404 of its own. */
static int read_trace(struct remote_source *remote, struct trace_reading *reading,
                      struct error *error)
{
    AUTO_REPLY reply = {0};
    char path[128];

    /* Pruning would merge spans that must be added up. */
    snprintf(path, sizeof(path), "/api/v2/traces/%s?span_pruning=false", reading->hex);
    int result = backend_get(remote, path, &reply, error);
    if (result < 0)
        return result;
    reading->is_partial = strcasecmp(json_text_at(reply.outline, "status"), "PARTIAL") == 0;
    return backend_decode(remote, &reply, "trace", trace_reading_visit, reading, error);
}

/* TraceQL reads a string as Go does. Names hold no control characters. */
static void write_condition(FILE *out, const char *start, const char *text)
{
    fprintf(out, "%s \"", start);
    for (; *text; text++)
        fprintf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    fputc('"', out);
}

/* A regular expression for `text` and whatever follows it, after `lead`. */
static void write_match(FILE *out, const char *key, const char *lead, const char *text)
{
    fprintf(out, "span.\"%s\" =~ \"%s", key, lead);
    for (; *text; text++) {
        fputs(strchr("\\.+*?()|[]{}^$", *text) ? "\\\\" : "", out);
        fprintf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    }
    fputs(".*\"", out);
}

static void write_word(FILE *out, const char *word)
{
    static const char *const keys[] = {"ml.run.id", "ml.run.name", "ml.run.project"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        fputs(i ? " || " : " && (", out);
        write_match(out, keys[i], "(?i).*", word);
    }
    fputc(')', out);
}

static void write_filter(FILE *out, const struct run_filter *filter)
{
    const char *const *namespaces = filter->namespaces;

    for (const char *const *word = filter->words; word && *word; word++)
        write_word(out, *word);
    if (filter->id_prefix) {
        fputs(" && ", out);
        write_match(out, "ml.run.id", "", filter->id_prefix);
    }
    if (filter->name)
        write_condition(out, " && span.\"ml.run.name\" =", filter->name);
    if (filter->cluster)
        write_condition(out, " && resource.k8s.cluster.name =", filter->cluster);
    for (size_t i = 0; namespaces && namespaces[i]; i++) {
        fputs(i ? " || " : " && (", out);
        write_condition(out, "resource.k8s.namespace.name =", namespaces[i]);
        fputs(namespaces[i + 1] ? "" : ")", out);
    }
}

/*
 * Any span of ours, since a run's first may have expired and its service may have any name. A long
 * or wide run has thousands of traces, so one that has filled a page is left out of the next.
 * Without the hint, Tempo returns any traces that match.
 */
static char *make_query(const struct run_search *search)
{
    char *query = NULL;
    size_t size;
    FILE *out = open_memstream(&query, &size);

    if (!out)
        return NULL;
    fputs("{ span.\"runprobe.schema\" > 0", out);
    write_filter(out, search->filter);
    for (size_t at = search->count; at > 0 && ftell(out) < MAX_CONDITIONS_SIZE; at--)
        if (search->runs[at - 1].hits >= BUSY_RUN_HITS)
            write_condition(out, " && span.\"ml.run.id\" !=", search->runs[at - 1].id);
    fputs(" } | select(span.\"ml.run.id\") with (most_recent=true)", out);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed)
        free(TAKE(query));
    return query;
}

static char *make_path(const struct run_search *search, const struct page *page)
{
    AUTO(free) char *query = make_query(search);
    AUTO(free) char *escaped = query ? malloc(3 * strlen(query) + 1) : NULL;
    char *path;

    if (!escaped)
        return NULL;
    url_escape(escaped, query);
    return asprintf(&path,
                    "/api/search?q=%s&spss=1&limit=%" PRIu64 "&start=%" PRIu64 "&end=%" PRIu64,
                    escaped, page->limit, page->start_s, page->end_s) < 0
               ? NULL
               : path;
}

static const char *run_id_of(const json_t *trace)
{
    const json_t *set = json_array_get(json_at(trace, "spanSets"), 0) ?: json_at(trace, "spanSet");
    const json_t *attributes = json_at(json_array_get(json_at(set, "spans"), 0), "attributes");

    for (size_t i = 0; i < json_array_size(attributes); i++)
        if (strcmp(json_text_at(json_array_get(attributes, i), "key"), "ml.run.id") == 0)
            return json_text_at(json_array_get(attributes, i), "value/stringValue");
    return "";
}

static int add_hits(const struct remote_source *remote, const struct backend_reply *reply,
                    struct run_search *search, struct page *page, struct error *error)
{
    const json_t *traces = json_at(reply->outline, "traces");

    if (!json_is_array(traces) && !json_at(reply->outline, "metrics"))
        return backend_refuse(remote, reply, error);
    for (page->oldest_s = page->end_s; page->traces < json_array_size(traces); page->traces++) {
        json_auto_t *trace = NULL;
        int result =
            backend_load(remote, reply, json_array_get(traces, page->traces), &trace, error);

        if (result < 0)
            return result;
        uint64_t start_ns = strtoull(json_text_at(trace, "startTimeUnixNano"), NULL, 10);
        page->oldest_s = MIN(page->oldest_s, start_ns / NS_PER_S);
        if (run_search_add(search, run_id_of(trace), start_ns) < 0)
            return error_no_memory(error);
    }
    return 0;
}

/* The limit that follows `words` in a refusal, or 0. */
static uint64_t stated_limit(const char *refusal, const char *words,
                             int (*parse)(const char *, uint64_t *))
{
    const char *at = strstr(refusal, words);
    char text[32] = "";
    uint64_t limit;

    if (at)
        sscanf(at + strlen(words), "%31[0-9hms]", text);
    return parse(text, &limit) == 0 ? limit : 0;
}

/* True if the refusal names a limit that the page was over. No other API tells a tenant's. */
static bool learn_limit(struct tempo *tempo, const struct page *page, const char *refusal)
{
    uint64_t range_s =
        stated_limit(refusal, "start and end exceeds ", units_parse_duration) / NS_PER_S;
    uint64_t traces = stated_limit(refusal, "exceeds max limit ", units_parse_count);

    if (range_s && range_s < page->end_s - page->start_s)
        tempo->max_range_s = range_s;
    else if (traces && traces < page->limit)
        tempo->max_traces = traces;
    else
        return false;
    return true;
}

/* Gives -EAGAIN if a smaller page should be tried. */
static int search_page(const struct remote_source *remote, struct run_search *search,
                       struct page *page, struct error *error)
{
    AUTO(free) char *path = make_path(search, page);
    AUTO_REPLY reply = {0};

    if (!path)
        return error_no_memory(error);
    int result = backend_get(remote, path, &reply, error);
    if (reply.http.status == HTTP_BAD_REQUEST && learn_limit(remote->state, page, reply.http.body))
        return -EAGAIN;
    return result ?: add_hits(remote, &reply, search, page, error);
}

/* Goes back in time, as far at a step as the tenant allows. */
static int search_runs(struct remote_source *remote, struct run_search *search, struct error *error)
{
    const struct tempo *tempo = remote->state;
    uint64_t end_s = run_search_end_s(search, CLOCK_SKEW_S);
    uint64_t first_s = clock_wall_ns() / NS_PER_S + CLOCK_SKEW_S - SEARCH_LOOK_BACK_S;

    if (end_s <= first_s)
        return 0;
    for (int request = 0; request < MAX_REQUESTS; request++) {
        struct page page = {MAX(end_s - (tempo->max_range_s ?: DEFAULT_MAX_RANGE_S), first_s),
                            end_s, .limit = tempo->max_traces ?: PAGE_TRACES};
        int result = search_page(remote, search, &page, error);

        if (result == -EAGAIN)
            continue;
        /* After a full page, others may have started in the second of its oldest. */
        end_s = page.traces < page.limit ? page.start_s
                                         : MAX(MIN(page.oldest_s + 1, end_s - 1), page.start_s);
        if (result < 0 || search->count >= search->wanted || end_s <= first_s)
            return result;
    }
    search->stopped_short = true;
    return 0;
}

const struct remote_backend tempo_backend = {
    .api = "Tempo's API with /api/v2/traces",
    .state_size = sizeof(struct tempo),
    .read_trace = read_trace,
    .search = search_runs,
};
