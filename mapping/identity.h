/* Who a pod is, as plain values. Text is clean UTF-8; "" and 0 mean unknown unless noted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    POD_UID_SIZE = 37,
    CONTAINER_ID_SIZE = 65,
    LABEL_SIZE = 64,
    NAME_SIZE = 254,
    ADDRESS_SIZE = 46,
    POD_MAX_CONTAINERS = 32,
    POD_MAX_KEPT_LABELS = 16,
};

struct run_identity {
    char id[NAME_SIZE]; /* a uuid as 32 lower-case hex digits; "" if the pod is no run */
    char platform[LABEL_SIZE];
    char name[NAME_SIZE];
    char project[129], owner[129];
    char kind[LABEL_SIZE];
    char role[LABEL_SIZE];
    int index; /* -1 when unknown */
    int replica_count;
    bool is_apart; /* the run's other pods do not move in step with it */
};

enum container_role { CONTAINER_MAIN, CONTAINER_SIDECAR, CONTAINER_INIT };

/* One for each container id that the pod has had, so a restart adds one. */
struct container_identity {
    char id[CONTAINER_ID_SIZE]; /* without the runtime's prefix */
    char name[LABEL_SIZE];
    enum container_role role;
};

struct kept_label {
    bool present; /* a label's value may be empty */
    char value[LABEL_SIZE];
};

struct pod_identity {
    char uid[POD_UID_SIZE];
    char cgroup_uid[POD_UID_SIZE]; /* the uid as cgroup_path_parse() gives it: see static pods */
    char name[NAME_SIZE];
    char namespace[LABEL_SIZE];
    char workload_class[LABEL_SIZE]; /* a metric label, so from a small set */
    char addresses[2][ADDRESS_SIZE]; /* none on the host's network */
    char traceparent[56];            /* a valid W3C traceparent from the spec or an annotation */
    struct run_identity run;
    int gpus, rdma_devices;
    int32_t priority; /* 0 is also Kubernetes' default */
    char priority_class[NAME_SIZE];
    struct kept_label labels[POD_MAX_KEPT_LABELS]; /* in the order of the rules' `kept_labels` */
    /* Since the Unix epoch. `started_ns` is when the first main container started. */
    uint64_t created_ns, scheduled_ns, started_ns, finished_ns;
    /* The finish time and the reason can come first, while a sidecar outlives the work. */
    bool ended;                  /* in a final phase, or deleted */
    char end_reason[LABEL_SIZE]; /* Completed, Error, OOMKilled, Evicted, Deleted, ... */
    int exit_code;               /* of the main container; -1 when unknown */
    int restarts;
    struct container_identity containers[POD_MAX_CONTAINERS];
    size_t container_count;
};

struct node_identity {
    char pool[LABEL_SIZE], accelerator[LABEL_SIZE];
};
