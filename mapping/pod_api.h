/* The three requests made of the API server. Each queues what it reads. */
#pragma once

#include "exporter/net/http.h"
#include "mapping/kube_config.h"
#include "mapping/pod_queue.h"
#include "mapping/pod_rules.h"

enum { POD_API_VERSION_SIZE = 128 };

struct pod_api {
    struct kube_config *config;
    struct http_client *client;
    struct pod_queue *queue;
    struct pod_rules rules;
    char node_name[NAME_SIZE];
    char version[POD_API_VERSION_SIZE]; /* where the next watch starts; "" if a list is needed */
    bool listed_before;
    _Atomic bool node_found;
    _Atomic uint64_t skipped;
};

struct pod_api_failure {
    long status; /* of the reply, or of an error within a stream; 0 when there was none */
    uint64_t retry_after_s;
    struct error error;
};

/* All return -EREMOTEIO where the failure has a status, and -ECANCELED when told to stop. */
int pod_api_list(struct pod_api *api, uint64_t timeout_ms, struct pod_api_failure *failure);
/* Returns 0 when the server ends the watch, which it is asked to do after `seconds`. */
int pod_api_watch(struct pod_api *api, uint64_t seconds, uint64_t timeout_ms,
                  struct pod_api_failure *failure);
int pod_api_get_node(struct pod_api *api, uint64_t timeout_ms, struct pod_api_failure *failure);
