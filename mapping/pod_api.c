#include "mapping/pod_api.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/base/json_split.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/net/http.h"
#include "mapping/label_keys.h"
#include "mapping/pod.h"
#include "mapping/pod_fields.h"

enum {
    PAGE_SIZE = 250,
    MAX_PAGES = 1000,
    MAX_CONTINUE_SIZE = 2048,
    QUERY_SIZE = 3 * MAX_CONTINUE_SIZE + 64,
    MAX_STATUS_SIZE = 64 << 10,
};

struct call {
    struct pod_api *api;
    struct pod_api_failure *failure;
    struct json_split split;
};

static void call_done(struct call *call)
{
    json_split_done(&call->split);
}

#define AUTO_CALL __attribute__((cleanup(call_done))) struct call

static int fail_with_status(struct call *call, long status, const json_t *object)
{
    const char *message = FIELD_TEXT(object, "message");

    call->failure->status = status;
    return error_set(&call->failure->error, -EREMOTEIO, "the API server answered %ld%s%.300s",
                     status, message[0] ? ": " : "", message);
}

static int fail_as_malformed(struct call *call)
{
    return error_set(&call->failure->error, -EBADMSG,
                     "the reply is cut short, or not from a Kubernetes API server");
}

static int check_response(struct call *call, const struct http_response *response)
{
    if (response->status / 100 == 2)
        return json_split_is_cut(&call->split) ? fail_as_malformed(call) : 0;
    json_t *object = json_loads(response->body, 0, NULL);
    int result = fail_with_status(call, response->status, object);

    json_decref(object);
    call->failure->retry_after_s = response->retry_after_s;
    return result;
}

static int on_data(void *context, const char *data, size_t size)
{
    struct call *call = context;

    return json_split_feed(&call->split, data, size);
}

/* `url` is NULL when there was no memory for it. */
static int get(struct call *call, const char *url, uint64_t timeout_ms)
{
    AUTO(kube_config_free) struct kube_config *fresh = kube_config_reload(call->api->config);
    const struct kube_config *config = fresh ?: call->api->config;
    AUTO(free) char *authorization = NULL;
    struct error *error = &call->failure->error, problem;
    int result =
        url ? kube_config_authorization(config, &authorization, error) : error_no_memory(error);
    struct http_response response;
    struct http_request request = {
        .url = url,
        .headers = (const char *const[]){"Accept: application/json", authorization, NULL},
        .tls = {.ca = config->ca, .certificate = config->certificate, .key = config->key},
        .timeout_ms = timeout_ms,
        .max_body_size = MAX_STATUS_SIZE,
        .on_data = on_data,
        .context = call,
    };

    if (result < 0)
        return result;
    result = http_send(call->api->client, &request, &response, &problem);
    if (result == -EBADMSG)
        return fail_as_malformed(call);
    if (result < 0)
        return result == -EREMOTEIO ? result : error_set(error, result, "%s", problem.text);
    result = check_response(call, &response);
    http_response_done(&response);
    return result;
}

static int get_pods(struct call *call, const char *query, uint64_t timeout_ms)
{
    char node[3 * sizeof(call->api->node_name)];
    AUTO(free) char *url = NULL;

    url_escape(node, call->api->node_name);
    if (asprintf(&url, "%s/api/v1/pods?fieldSelector=spec.nodeName%%3D%s&%s",
                 call->api->config->server, node, query) < 0)
        url = NULL;
    return get(call, url, timeout_ms);
}

static int skip_object(struct pod_api *api)
{
    if (api->skipped++ == 0)
        log_warn("skipping pods that are malformed, over %d MiB or of more than %d fields",
                 JSON_SPLIT_MAX_SIZE >> 20, JSON_SPLIT_MAX_VALUES);
    return 0;
}

static int queue_pod(struct pod_api *api, enum pod_update update, const json_t *object)
{
    struct pod_identity pod;

    api->node_found = true;
    if (pod_from_json(object, &api->rules, &pod) < 0)
        return skip_object(api);
    return pod_queue_push(api->queue, update, &pod);
}

static bool copy_version(char *out, const json_t *object)
{
    const char *version = FIELD_TEXT(object, "metadata", "resourceVersion");

    if (!version[0] || strlen(version) >= POD_API_VERSION_SIZE)
        return false;
    memcpy(out, version, strlen(version) + 1);
    return true;
}

static int on_listed_pod(void *context, const json_t *object)
{
    const struct call *call = context;

    return queue_pod(call->api, POD_PUT, object);
}

static void start_query(char *query, const char *start, const char *value)
{
    url_escape(query + snprintf(query, QUERY_SIZE, "limit=%d%s", PAGE_SIZE, start), value);
}

/* Leaves the next page's query in `query`, or "" after the last. */
static int list_page(struct pod_api *api, char *query, char *version, uint64_t timeout_ms,
                     struct pod_api_failure *failure)
{
    AUTO_CALL call = {
        api, failure, {.object_depth = 2, .on_object = on_listed_pod, .context = &call}};
    int result = get_pods(&call, query, timeout_ms);

    if (result < 0)
        return result;
    json_t *list = json_split_frame(&call.split);
    const char *next = FIELD_TEXT(list, "metadata", "continue");
    query[0] = '\0';
    if (strcmp(FIELD_TEXT(list, "kind"), "PodList") != 0 || !copy_version(version, list) ||
        strlen(next) > MAX_CONTINUE_SIZE)
        result = fail_as_malformed(&call);
    else if (next[0])
        start_query(query, "&continue=", next);
    json_decref(list);
    return result;
}

int pod_api_list(struct pod_api *api, uint64_t timeout_ms, struct pod_api_failure *failure)
{
    char query[QUERY_SIZE], version[POD_API_VERSION_SIZE] = "";
    int result = pod_queue_push(api->queue, POD_BEGIN_LIST, NULL);

    /* A first list may come from the server's cache. A later one must not go back in time. */
    start_query(query, api->listed_before ? "" : "&resourceVersion=0", "");
    for (int page = 0; result == 0 && query[0]; page++) {
        if (page == MAX_PAGES)
            return error_set(&failure->error, -EMSGSIZE, "the list has over %d pages", MAX_PAGES);
        result = list_page(api, query, version, timeout_ms, failure);
    }
    if (result < 0)
        return result;
    memcpy(api->version, version, sizeof(version));
    api->listed_before = true;
    return 0;
}

static int on_event(void *context, const json_t *event)
{
    struct call *call = context;
    const json_t *object = FIELD(event, "object");
    const char *type = FIELD_TEXT(event, "type");

    if (strcmp(type, "ERROR") == 0)
        return fail_with_status(call, json_integer_value(FIELD(object, "code")), object);
    copy_version(call->api->version, object);
    if (strcmp(type, "ADDED") == 0 || strcmp(type, "MODIFIED") == 0)
        return queue_pod(call->api, POD_PUT, object);
    if (strcmp(type, "DELETED") == 0)
        return queue_pod(call->api, POD_DELETE, object);
    return strcmp(type, "BOOKMARK") == 0 ? 0 : skip_object(call->api);
}

int pod_api_watch(struct pod_api *api, uint64_t seconds, uint64_t timeout_ms,
                  struct pod_api_failure *failure)
{
    AUTO_CALL call = {api, failure, {.on_object = on_event, .context = &call}};
    char query[QUERY_SIZE], version[3 * sizeof(api->version)];

    url_escape(version, api->version);
    snprintf(query, sizeof(query),
             "watch=true&allowWatchBookmarks=true&timeoutSeconds=%" PRIu64 "&resourceVersion=%s",
             seconds, version);
    int result = get_pods(&call, query, timeout_ms);
    /* 410 is a version that is too old. 504 is one that is too new, after a restore of etcd. */
    if (failure->status == 410 || failure->status == 504 || failure->status == 400)
        api->version[0] = '\0';
    return result;
}

static int on_node(void *context, const json_t *object)
{
    const struct call *call = context;
    struct node_identity node;

    if (strcmp(FIELD_TEXT(object, "kind"), "Node") != 0)
        return -EBADMSG;
    call->api->node_found = true;
    label_keys_read_node(call->api->rules.labels, object, &node);
    return pod_queue_set_node(call->api->queue, &node);
}

int pod_api_get_node(struct pod_api *api, uint64_t timeout_ms, struct pod_api_failure *failure)
{
    AUTO_CALL call = {api, failure, {.on_object = on_node, .context = &call}};
    AUTO(free) char *url = NULL;

    /* From the server's cache. */
    if (asprintf(&url, "%s/api/v1/nodes/%s?resourceVersion=0", api->config->server,
                 api->node_name) < 0)
        url = NULL;
    return get(&call, url, timeout_ms);
}
