#include "mapping/pod_watch.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "mapping/pod_api.h"

enum { MS_PER_S = 1000, MAX_RETRY_AFTER_S = 300, TRIAL_WATCH_S = 1, SHORTEST_WATCH_MS = 500 };
enum { NODE_TIMEOUT_MS = 10000 };

static const struct pod_watch_timing default_timing = {
    .first_backoff_ms = 500,
    .max_backoff_ms = 30000,
    .list_timeout_ms = 60000,
    .watch_s = 60,
    .grace_ms = 15000,
    .node_refresh_ms = 300000,
};

struct pod_watch {
    struct pod_api api;
    struct pod_watch_timing timing;
    pthread_t thread;
    bool reads_node, started, synced;
    _Atomic bool connected;
    _Atomic uint64_t lists, errors;

    /* The thread's own. */
    uint64_t backoff_ms;
    long logged_failure; /* a status or a negative errno; 0 when all is well */
    uint64_t node_due_ns;
    bool node_failing;
};

/* Between `least` and twice that, so that a cluster's agents do not move in step. */
static uint64_t jitter(uint64_t least)
{
    return least + arc4random_uniform(least + 1);
}

static const char *advice_for(long failure)
{
    switch (failure) {
    case 401:
        return "check the agent's token or client certificate";
    case 403:
        return "the agent needs a ClusterRole with the verbs list and watch on pods";
    case -EPROTO:
        return "check the certificate authority and the client certificate";
    default:
        return "pods that are known keep their names";
    }
}

/* An expired version is routine, so it only counts as an error. */
static void report_failure(struct pod_watch *watch, int result,
                           const struct pod_api_failure *failure)
{
    long kind = failure->status ? failure->status : result;

    watch->errors++;
    if (kind != 410)
        watch->connected = false;
    if (kind == 410 || kind == watch->logged_failure) {
        log_debug("cannot watch pods: %s", failure->error.text);
        return;
    }
    log_warn("cannot watch pods, retrying: %s; %s", failure->error.text, advice_for(kind));
    watch->logged_failure = kind;
}

static int back_off(struct pod_watch *watch, uint64_t retry_after_s)
{
    const struct pod_watch_timing *timing = &watch->timing;

    watch->backoff_ms =
        MIN(MAX(2 * watch->backoff_ms, timing->first_backoff_ms), timing->max_backoff_ms);
    return pod_queue_sleep(watch->api.queue, MIN(retry_after_s, MAX_RETRY_AFTER_S) * MS_PER_S +
                                                 jitter(watch->backoff_ms / 2));
}

static int list_once(struct pod_watch *watch, struct pod_api_failure *failure)
{
    int result = pod_api_list(&watch->api, watch->timing.list_timeout_ms, failure);

    if (result < 0)
        return result;
    watch->connected = true;
    watch->lists++;
    return pod_queue_push(watch->api.queue, POD_END_LIST, NULL);
}

/* A list for a node that does not exist succeeds, and is empty. */
static void report_unread_node(const struct pod_watch *watch, const struct pod_api_failure *failure)
{
    const char *advice = failure->status == 403 ? "; that takes the verb get on nodes" : "";

    if (watch->api.node_found)
        log_warn("cannot read this node's pool and accelerator: %s%s", failure->error.text, advice);
    else if (failure->status == 404)
        log_warn("the cluster has no node '%s', so no run will be found; give --node-name or "
                 "NODE_NAME as 'kubectl get nodes' shows it",
                 watch->api.node_name);
    else
        log_warn("no pod is on the node '%s', so check --node-name; cannot read the node: %s%s",
                 watch->api.node_name, failure->error.text, advice);
}

/* Again and again, since a GPU's labels are often added after the node has started. */
static void read_node_if_due(struct pod_watch *watch)
{
    struct pod_api_failure failure = {0};

    if (!watch->reads_node || watch->logged_failure || clock_monotonic_ns() < watch->node_due_ns)
        return;
    int result = pod_api_get_node(&watch->api, MIN(watch->timing.list_timeout_ms, NODE_TIMEOUT_MS),
                                  &failure);
    if (result < 0 && result != -ECANCELED && !watch->node_failing)
        report_unread_node(watch, &failure);
    watch->node_failing = result < 0;
    if (watch->api.node_found)
        watch->node_due_ns =
            clock_monotonic_ns() + jitter(watch->timing.node_refresh_ms) * NS_PER_MS;
}

/* Only a watch that lasted resets the backoff, or a server that ends each would cause a storm. */
static int watch_once(struct pod_watch *watch, struct pod_api_failure *failure)
{
    read_node_if_due(watch);
    /* A quiet watch shows that it works only by ending, so the first after a failure is short. */
    uint64_t seconds = watch->logged_failure ? TRIAL_WATCH_S : jitter(watch->timing.watch_s);
    uint64_t start_ns = clock_monotonic_ns();
    int result =
        pod_api_watch(&watch->api, seconds, seconds * MS_PER_S + watch->timing.grace_ms, failure);

    if (result < 0)
        return result;
    if (clock_monotonic_ns() - start_ns < SHORTEST_WATCH_MS * NS_PER_MS)
        return back_off(watch, 0);
    if (watch->logged_failure)
        log_info("watching pods again");
    watch->connected = true;
    watch->logged_failure = 0;
    watch->backoff_ms = 0;
    return 0;
}

static void *run(void *context)
{
    struct pod_watch *watch = context;

    for (int result = 0; result != -ECANCELED;) {
        struct pod_api_failure failure = {0};
        result = watch->api.version[0] ? watch_once(watch, &failure) : list_once(watch, &failure);
        if (result == 0 || result == -ECANCELED)
            continue;
        report_failure(watch, result, &failure);
        result = back_off(watch, failure.retry_after_s);
    }
    return NULL;
}

static int start_thread(struct pod_watch *watch)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = -pthread_create(&watch->thread, NULL, run, watch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    watch->started = result == 0;
    if (watch->started)
        pthread_setname_np(watch->thread, "pod-watch");
    return result;
}

/* Anything else could add a term to the field selector. */
static bool is_node_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-");

    return !name[length] && length < NAME_SIZE;
}

static size_t count_keys(const char *const *keys)
{
    size_t count = 0;

    while (keys && keys[count])
        count++;
    return count;
}

int pod_watch_new(struct kube_config *config, const struct pod_watch_options *options,
                  struct pod_watch **ret_watch, struct error *error)
{
    const char *node_name = options->node_name;
    AUTO(pod_watch_free) struct pod_watch *watch = calloc(1, sizeof(*watch));

    if (!watch) {
        kube_config_free(config);
        return error_no_memory(error);
    }
    watch->api.config = config;
    watch->reads_node = options->reads_node;
    watch->api.rules = options->rules;
    watch->timing = options->timing ? *options->timing : default_timing;
    if (count_keys(options->rules.kept_labels) > POD_MAX_KEPT_LABELS)
        return error_set(error, -EINVAL, "at most %d label keys can be used", POD_MAX_KEPT_LABELS);
    if (!node_name || !node_name[0])
        return error_set(error, -EINVAL, "the node is unknown; pass --node-name or set NODE_NAME");
    if (!is_node_name(node_name))
        return error_set(error, -EINVAL, "'%.64s' is not a node's name; see 'kubectl get nodes'",
                         node_name);
    TEXT_COPY(watch->api.node_name, node_name);
    int result = pod_queue_new(&watch->api.queue);
    if (result == 0)
        result = http_client_new(&watch->api.client);
    if (result == 0)
        result = start_thread(watch);
    if (result < 0)
        return error_set(error, result, "cannot start to watch pods: %s", strerror(-result));
    *ret_watch = TAKE(watch);
    return 0;
}

void pod_watch_free(struct pod_watch *watch)
{
    if (!watch)
        return;
    if (watch->started) {
        pod_queue_close(watch->api.queue);
        http_client_cancel(watch->api.client);
        pthread_join(watch->thread, NULL);
    }
    http_client_free(watch->api.client);
    pod_queue_free(watch->api.queue);
    kube_config_free(watch->api.config);
    free(watch);
}

int pod_watch_fd(const struct pod_watch *watch)
{
    return pod_queue_fd(watch->api.queue);
}

void pod_watch_drain(struct pod_watch *watch, struct pod_table *table, uint64_t now_ns)
{
    watch->synced |= pod_queue_drain(watch->api.queue, table, now_ns);
}

void pod_watch_stats(const struct pod_watch *watch, struct pod_watch_stats *ret_stats)
{
    *ret_stats = (struct pod_watch_stats){watch->synced, watch->connected, watch->api.node_found,
                                          watch->lists,  watch->errors,    watch->api.skipped};
}

void pod_watch_node(struct pod_watch *watch, struct node_identity *ret_node)
{
    pod_queue_node(watch->api.queue, ret_node);
}
