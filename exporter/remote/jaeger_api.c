#include "exporter/remote/jaeger_api.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/model/span_name.h"

enum {
    HTTP_NOT_FOUND = 404,
    MAX_DEPTH = 10000,
    DEPTH_STEP = 4,
    MAX_SERVICES = 1000,
    MAX_NAME_BYTES = 256,
    MAX_OPERATIONS = 64,
    PATH_SIZE = 8192,
};

struct path {
    char text[PATH_SIZE];
};

struct page {
    const struct jaeger_query *query;
    struct trace_id last_trace;
    size_t traces;
};

/* Jaeger's own 404 repeats its status in the body, as no router's does. */
static bool says_none(const struct backend_reply *reply)
{
    const json_t *stand_in = json_at(reply->outline, "error");
    json_auto_t *fault = NULL;

    return reply->http.status == HTTP_NOT_FOUND && json_is_object(stand_in) &&
           json_part_load(json_part_at(reply->body, stand_in), &fault) == 0 &&
           json_number_at(fault, "httpCode") == HTTP_NOT_FOUND;
}

static int get_spans(const struct remote_source *remote, const char *path, span_visitor visitor,
                     void *context, struct error *error)
{
    AUTO_REPLY reply = {0};
    int result = backend_get(remote, path, &reply, error);

    if (result < 0)
        return says_none(&reply) ? 0 : result;
    return backend_decode(remote, &reply, "result", visitor, context, error);
}

int jaeger_get_trace(const struct remote_source *remote, const struct trace_id *trace,
                     span_visitor visitor, void *context, struct error *error)
{
    char hex[2 * sizeof(*trace) + 1], path[128];

    hex_encode(hex, trace->bytes, sizeof(trace->bytes));
    /* Raw: as they were sent, with no clock adjustment. */
    snprintf(path, sizeof(path), "/api/v3/traces/%s?raw_traces=true", hex);
    return get_spans(remote, path, visitor, context, error);
}

static void add_parameter(struct path *path, const char *name, const char *value)
{
    char cut[4 * MAX_NAME_BYTES], escaped[3 * sizeof(cut)];
    size_t used = strlen(path->text);

    if (!value)
        return;
    snprintf(cut, sizeof(cut), "%s", value);
    url_escape(escaped, cut);
    snprintf(path->text + used, sizeof(path->text) - used, "%c%s=%s",
             strchr(path->text, '?') ? '&' : '?', name, escaped);
}

/* Elasticsearch takes a value for a regular expression, and other storage takes it as it is. */
static bool matches_itself(const char *value)
{
    return strlen(value) <= MAX_NAME_BYTES && !strpbrk(value, "?+*|{}[]()\"\\#@&<>~");
}

static void add_attributes(struct path *path, const struct jaeger_query *query)
{
    char pairs[3 * MAX_NAME_BYTES] = "", object[sizeof(pairs) + 2];

    for (size_t i = 0; i < ARRAY_SIZE(query->attributes); i++) {
        const struct jaeger_attribute *attribute = &query->attributes[i];
        size_t used = strlen(pairs);

        if (attribute->key && attribute->value && matches_itself(attribute->value))
            snprintf(pairs + used, sizeof(pairs) - used, "%s\"%s\":\"%s\"", used ? "," : "",
                     attribute->key, attribute->value);
    }
    snprintf(object, sizeof(object), "{%s}", pairs);
    add_parameter(path, "query.attributes", pairs[0] ? object : NULL);
}

static int count_and_visit(void *context, const struct span *span)
{
    struct page *page = context;

    page->traces += !trace_id_equal(&page->last_trace, &span->trace_id);
    page->last_trace = span->trace_id;
    return page->query->visitor(page->query->context, span);
}

static int find_page(const struct remote_source *remote, struct page *page, struct error *error)
{
    const struct jaeger_query *query = page->query;
    struct path path = {"/api/v3/traces?query.raw_traces=true"};
    char depth[24], duration[24];

    snprintf(depth, sizeof(depth), "%zu", query->depth);
    snprintf(duration, sizeof(duration), "%" PRIu64 "s", query->least_duration_s);
    add_parameter(&path, "query.service_name", query->service);
    add_parameter(&path, "query.operation_name", query->operation);
    add_parameter(&path, "query.start_time_min", format_timestamp(query->from_s * NS_PER_S).text);
    add_parameter(&path, "query.start_time_max", format_timestamp(query->to_s * NS_PER_S).text);
    add_parameter(&path, "query.duration_min", query->least_duration_s ? duration : NULL);
    /* Versions differ in their name for the depth. */
    add_parameter(&path, "query.num_traces", depth);
    add_parameter(&path, "query.search_depth", depth);
    add_attributes(&path, query);
    return get_spans(remote, path.text, count_and_visit, page, error);
}

/* The API has no paging. If even the first reply is too large, fewer traces are asked for. */
int jaeger_find_traces(const struct remote_source *remote, struct jaeger_query query,
                       struct error *error)
{
    for (bool first = true, shrunk = false;; first = false) {
        struct page page = {.query = &query};
        int result = find_page(remote, &page, error);

        if (result == -EMSGSIZE && (first || shrunk) && query.depth > 1) {
            query.depth = MAX(query.depth / DEPTH_STEP, 1);
            shrunk = true;
        } else if (result != 0 || page.traces < query.depth || !query.has_enough ||
                   query.has_enough(query.context)) {
            return result;
        } else if (shrunk || query.depth >= MAX_DEPTH) {
            return error_set(error, -EMSGSIZE, "%s has more traces than one search can return",
                             remote->source.name);
        } else {
            query.depth = MIN(query.depth * DEPTH_STEP, MAX_DEPTH);
        }
    }
}

struct jaeger_service *jaeger_add_service(struct jaeger *jaeger, const char *name)
{
    for (size_t i = 0; i < jaeger->service_count; i++)
        if (strcmp(jaeger->services[i].name, name) == 0)
            return &jaeger->services[i];
    struct jaeger_service *service =
        ARENA_APPEND(&jaeger->arena, jaeger->services, jaeger->service_count);
    if (service)
        service->name = arena_text(&jaeger->arena, name);
    return service;
}

static int add_if_ours(const struct remote_source *remote, const char *name, struct error *error)
{
    struct jaeger *jaeger = remote->state;
    struct path path = {"/api/v3/operations"};
    struct jaeger_service *service = NULL;
    AUTO_REPLY reply = {0};
    bool is_shared = false;

    add_parameter(&path, "service", name);
    int result = backend_get(remote, path.text, &reply, error);
    const json_t *operations = json_at(reply.outline, "operations");
    for (size_t i = 0; result == 0 && i < json_array_size(operations); i++) {
        json_auto_t *operation = NULL;

        result = backend_load(remote, &reply, json_array_get(operations, i), &operation, error);
        const char *span_name = json_text_at(operation, "name");
        int index = span_name_index(span_name);
        is_shared |= index < 0;
        if (index >= 0 && !service)
            service = jaeger_add_service(jaeger, name);
        if (index == 0 && service && service->operation_count < MAX_OPERATIONS &&
            ARENA_APPEND(&jaeger->arena, service->operations, service->operation_count))
            service->operations[service->operation_count - 1] =
                arena_text(&jaeger->arena, span_name);
    }
    if (service)
        service->is_shared = is_shared;
    /* A service with too many names to read is an application's that names a span by its URL. */
    return result == -EMSGSIZE ? 0 : result;
}

int jaeger_list_services(const struct remote_source *remote, struct error *error)
{
    struct jaeger *jaeger = remote->state;
    AUTO_REPLY reply = {0};

    if (jaeger->services_listed)
        return 0;
    /* Also when Jaeger does not list it: on Elasticsearch it lists only recent services. */
    jaeger_add_service(jaeger, DEFAULT_SERVICE_NAME);
    int result = backend_get(remote, "/api/v3/services", &reply, error);
    const json_t *names = json_at(reply.outline, "services");
    for (size_t i = 0; result == 0 && i < MIN(json_array_size(names), MAX_SERVICES); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (name)
            result = add_if_ours(remote, name, error);
    }
    if (json_array_size(names) > MAX_SERVICES)
        log_warn("only %d of the services in %s are searched for runs", MAX_SERVICES,
                 remote->source.name);
    jaeger->services_listed = result == 0;
    return jaeger->arena.failed ? error_no_memory(error) : result;
}

static int stop_at_first(void *context, const struct span *span)
{
    (void)context, (void)span;
    return 1;
}

int jaeger_try_filter(const struct remote_source *remote, struct jaeger_service *service,
                      struct error *error)
{
    struct jaeger *jaeger = remote->state;
    uint64_t now_s = clock_wall_ns() / NS_PER_S;
    const struct jaeger_query for_nothing = {
        service->name,
        .from_s = now_s - SEARCH_LOOK_BACK_S,
        .to_s = now_s + JAEGER_CLOCK_SKEW_S,
        .attributes = {{"runprobe.span.kind", "none"}},
        .depth = 1,
        .visitor = stop_at_first,
    };

    if (jaeger->ignores_attributes || service->filter_tried)
        return 0;
    int result = jaeger_find_traces(remote, for_nothing, error);
    service->filter_tried = result == 0;
    jaeger->ignores_attributes = result > 0 || result == -EMSGSIZE;
    return jaeger->ignores_attributes ? 0 : result;
}
