#include "mapping/pod.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/text.h"
#include "mapping/platform.h"
#include "mapping/pod_fields.h"
#include "mapping/traceparent.h"

#define HEX_DIGITS "0123456789abcdef"

enum { HASH_LENGTH = 32, MAX_COUNT = 1000000, EXIT_KILLED = 137, EXIT_TERMINATED = 143 };

static const char *const gpu_resources[] = {
    "*/gpu", "nvidia.com/gpu.*", "nvidia.com/mig-*", "gpu.intel.com/i915", "gpu.intel.com/xe",
    NULL};
static const char *const rdma_resources[] = {"*rdma*", "*/roce*", "vpc.amazonaws.com/efa",
                                             "nvidia.com/hostdev", NULL};

struct reader {
    const json_t *object;
    struct pod_identity *pod;
    const char *main_name;
    const json_t *main_ending; /* of the first main container that failed, else of the first */
};

static int add_counts(int total, json_int_t more)
{
    return more > 0 ? MIN(total + MIN(more, MAX_COUNT), MAX_COUNT) : total;
}

static int count_devices(const json_t *object, const char *const *patterns)
{
    const json_t *containers = FIELD(object, "spec", "containers"), *container;
    int count = 0;
    size_t i;

    json_array_foreach (containers, i, container) {
        json_t *limits = json_object_get(FIELD(container, "resources"), "limits"), *amount;
        const char *name;
        json_object_foreach (limits, name, amount) {
            const char *const *pattern = patterns;
            while (*pattern && fnmatch(*pattern, name, 0) != 0)
                pattern++;
            if (*pattern)
                count = add_counts(count, field_number(field_text(amount)));
        }
    }
    return count;
}

static void read_traceparent(const json_t *object, struct pod_identity *pod)
{
    const char *choices[] = {pod_variable(object, "TRACEPARENT"), pod_tag(object, "traceparent"),
                             pod_tag(object, "TRACEPARENT")};

    for (size_t i = 0; i < ARRAY_SIZE(choices) && !pod->traceparent[0]; i++)
        if (traceparent_is_valid(choices[i]))
            TEXT_COPY(pod->traceparent, choices[i]);
}

/* In inet_ntop()'s spelling, so that it compares equal to a peer's address as text. */
static bool copy_address(char *out, const char *text)
{
    int family = strchr(text, ':') ? AF_INET6 : AF_INET;
    struct in6_addr address;

    return inet_pton(family, text, &address) == 1 && inet_ntop(family, &address, out, ADDRESS_SIZE);
}

static void read_addresses(const json_t *object, struct pod_identity *pod)
{
    const json_t *items = FIELD(object, "status", "podIPs"), *item;
    size_t i, count = 0;

    if (json_is_true(FIELD(object, "spec", "hostNetwork")))
        return;
    json_array_foreach (items, i, item)
        if (count < ARRAY_SIZE(pod->addresses))
            count += copy_address(pod->addresses[count], FIELD_TEXT(item, "ip"));
    if (count == 0)
        copy_address(pod->addresses[0], FIELD_TEXT(object, "status", "podIP"));
}

static void add_container(struct pod_identity *pod, const char *reference, const char *name,
                          enum container_role role)
{
    const char *slash = strrchr(reference, '/'), *id = slash ? slash + 1 : reference;

    if (!id[0] || strlen(id) >= CONTAINER_ID_SIZE || pod->container_count == POD_MAX_CONTAINERS)
        return;
    for (size_t i = 0; i < pod->container_count; i++)
        if (strcmp(pod->containers[i].id, id) == 0)
            return;
    struct container_identity *container = &pod->containers[pod->container_count++];
    TEXT_COPY(container->id, id);
    TEXT_COPY(container->name, name);
    container->role = role;
}

static enum container_role role_of(const struct reader *reader, const char *name)
{
    const json_t *spec = FIELD(reader->object, "spec");
    const json_t *init = field_find(FIELD(spec, "initContainers"), "name", name);

    if (init)
        return strcmp(FIELD_TEXT(init, "restartPolicy"), "Always") == 0 ? CONTAINER_SIDECAR
                                                                        : CONTAINER_INIT;
    if (field_find(FIELD(spec, "ephemeralContainers"), "name", name))
        return CONTAINER_SIDECAR;
    if (reader->main_name)
        return strcmp(name, reader->main_name) == 0 ? CONTAINER_MAIN : CONTAINER_SIDECAR;
    return platform_is_sidecar(name) ? CONTAINER_SIDECAR : CONTAINER_MAIN;
}

static void keep_earliest(uint64_t *earliest, const json_t *time)
{
    uint64_t ns = field_time_ns(time);

    if (ns && (!*earliest || ns < *earliest))
        *earliest = ns;
}

static bool has_failed(const json_t *ending)
{
    return json_integer_value(FIELD(ending, "exitCode")) != 0;
}

static void read_main_status(struct reader *reader, const json_t *status)
{
    const json_t *ending = FIELD(status, "state", "terminated");
    struct pod_identity *pod = reader->pod;

    keep_earliest(&pod->started_ns, FIELD(status, "state", "running", "startedAt"));
    keep_earliest(&pod->started_ns, FIELD(status, "lastState", "terminated", "startedAt"));
    keep_earliest(&pod->started_ns, FIELD(ending, "startedAt"));
    pod->restarts = add_counts(pod->restarts, json_integer_value(FIELD(status, "restartCount")));
    if (!reader->main_ending || (has_failed(ending) && !has_failed(reader->main_ending)))
        reader->main_ending = ending;
}

static void read_statuses(struct reader *reader, const char *list)
{
    const json_t *statuses = FIELD(reader->object, "status", list);
    size_t count = MIN(json_array_size(statuses), POD_MAX_CONTAINERS);

    for (size_t i = 0; i < count; i++) {
        const json_t *status = json_array_get(statuses, i);
        const char *name = FIELD_TEXT(status, "name");
        enum container_role role = role_of(reader, name);

        add_container(reader->pod, FIELD_TEXT(status, "containerID"), name, role);
        add_container(reader->pod, FIELD_TEXT(status, "lastState", "terminated", "containerID"),
                      name, role);
        if (role == CONTAINER_MAIN)
            read_main_status(reader, status);
    }
}

static const json_t *true_condition(const json_t *object, const char *type)
{
    const json_t *condition = field_find(FIELD(object, "status", "conditions"), "type", type);

    return strcmp(FIELD_TEXT(condition, "status"), "True") == 0 ? condition : NULL;
}

static const json_t *failed_init_ending(const json_t *object)
{
    const json_t *statuses = FIELD(object, "status", "initContainerStatuses"), *status;
    size_t i;

    json_array_foreach (statuses, i, status)
        if (has_failed(FIELD(status, "state", "terminated")))
            return FIELD(status, "state", "terminated");
    return NULL;
}

/* The kubelet calls it an Error when it stops a container because the pod is being deleted. */
static bool was_stopped_by_deletion(const json_t *object, const json_t *ending)
{
    uint64_t deadline_s = field_time_ns(FIELD(object, "metadata", "deletionTimestamp")) / NS_PER_S;
    uint64_t finished_s = field_time_ns(FIELD(ending, "finishedAt")) / NS_PER_S;
    uint64_t grace_s = json_integer_value(FIELD(object, "metadata", "deletionGracePeriodSeconds"));
    json_int_t code = json_integer_value(FIELD(ending, "exitCode"));

    return deadline_s && finished_s + grace_s >= deadline_s &&
           (code == EXIT_KILLED || code == EXIT_TERMINATED) &&
           strcmp(FIELD_TEXT(ending, "reason"), "Error") == 0;
}

static const char *end_reason(const json_t *object, const json_t *ending, bool failed)
{
    const char *choices[] = {
        FIELD_TEXT(object, "status", "reason"),
        failed ? FIELD_TEXT(true_condition(object, "DisruptionTarget"), "reason") : "",
        was_stopped_by_deletion(object, ending) ? "Deleted" : "",
        FIELD_TEXT(ending, "reason"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
        if (choices[i][0])
            return choices[i];
    return failed ? "Error" : "Completed";
}

static void read_ending(const struct reader *reader)
{
    const char *phase = FIELD_TEXT(reader->object, "status", "phase");
    const json_t *code = FIELD(reader->main_ending, "exitCode");
    const json_t *ending = reader->main_ending;
    struct pod_identity *pod = reader->pod;
    bool failed = strcmp(phase, "Failed") == 0;
    json_int_t value = json_is_integer(code) ? json_integer_value(code) : -1;

    pod->exit_code = value >= 0 && value <= INT_MAX ? value : -1;
    pod->ended = failed || strcmp(phase, "Succeeded") == 0;
    if (!ending && failed)
        ending = failed_init_ending(reader->object);
    /* A sidecar can outlive the work, and the pod may be deleted before its phase says so. */
    bool is_final = strcmp(FIELD_TEXT(reader->object, "spec", "restartPolicy"), "Never") == 0;
    if (!pod->ended && !(ending && is_final && reader->main_name))
        return;
    pod->finished_ns = field_time_ns(FIELD(ending, "finishedAt"));
    TEXT_COPY(pod->end_reason, end_reason(reader->object, ending, failed || has_failed(ending)));
}

/* Only a dashless hash is believed, so that no pod can claim an ordinary pod's cgroup. */
static const char *cgroup_uid_of(const json_t *object, const char *uid)
{
    static const char *const keys[] = {"kubernetes.io/config.mirror", "kubernetes.io/config.hash"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *hash = FIELD_TEXT(object, "metadata", "annotations", keys[i]);
        if (strspn(hash, HEX_DIGITS) == HASH_LENGTH && !hash[HASH_LENGTH])
            return hash;
    }
    return uid;
}

static void read_priority(const json_t *object, struct pod_identity *pod)
{
    json_int_t priority = json_integer_value(FIELD(object, "spec", "priority"));

    pod->priority = priority >= INT32_MIN && priority <= INT32_MAX ? priority : 0;
    TEXT_COPY(pod->priority_class, FIELD_TEXT(object, "spec", "priorityClassName"));
}

static void keep_labels(const json_t *object, const char *const *keys, struct pod_identity *pod)
{
    for (size_t i = 0; keys && i < POD_MAX_KEPT_LABELS && keys[i]; i++) {
        const json_t *value = FIELD(object, "metadata", "labels", keys[i]);
        pod->labels[i].present = json_is_string(value);
        TEXT_COPY(pod->labels[i].value, field_text(value));
    }
}

int pod_from_json(const json_t *object, const struct pod_rules *rules, struct pod_identity *ret)
{
    static const struct pod_rules defaults;
    const char *uid = FIELD_TEXT(object, "metadata", "uid");
    struct reader reader = {object, ret, platform_main_container(object), NULL};

    if (!uid[0] || strlen(uid) >= POD_UID_SIZE)
        return -EINVAL;
    rules = rules ?: &defaults;
    memset(ret, 0, sizeof(*ret));
    TEXT_COPY(ret->uid, uid);
    TEXT_COPY(ret->cgroup_uid, cgroup_uid_of(object, uid));
    TEXT_COPY(ret->name, FIELD_TEXT(object, "metadata", "name"));
    TEXT_COPY(ret->namespace, FIELD_TEXT(object, "metadata", "namespace"));
    ret->created_ns = field_time_ns(FIELD(object, "metadata", "creationTimestamp"));
    ret->scheduled_ns =
        field_time_ns(FIELD(true_condition(object, "PodScheduled"), "lastTransitionTime"));
    ret->gpus = count_devices(object, gpu_resources);
    ret->rdma_devices = count_devices(object, rdma_resources);
    platform_identify(object, rules, ret);
    read_priority(object, ret);
    keep_labels(object, rules->kept_labels, ret);
    read_addresses(object, ret);
    read_traceparent(object, ret);
    read_statuses(&reader, "containerStatuses");
    read_statuses(&reader, "initContainerStatuses");
    read_statuses(&reader, "ephemeralContainerStatuses");
    read_ending(&reader);
    return 0;
}
