#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "mapping/pod.h"

#define RUN "8f14e45fceea467fa1b2c3d4e5f60718"
#define MANAGED "'app.kubernetes.io/managed-by':'polyaxon',"
#define POLYAXON MANAGED "'app.kubernetes.io/instance':'" RUN "'"
#define KIND(kind) "'operation.polyaxon.com/kind':'" kind "'"
#define ENV(name, value) "{'name':'" name "','value':'" value "'}"
#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define ENDED(name, reason, code)                                                                  \
    "{'name':'" name "','state':{'terminated':{'reason':'" reason "','exitCode':" #code            \
    ",'finishedAt':'2026-01-01T00:01:00Z'}}}"
#define NEW_YEAR_NS (1767225600 * NS_PER_S)

static struct pod_identity pod;
static struct pod_rules rules;

/* Each argument is the inside of a JSON object, with ' for ". */
static void read_pod(const char *metadata, const char *spec, const char *status)
{
    char text[4096];

    snprintf(text, sizeof(text), "{'metadata':{'uid':'u'%s%s},'spec':{%s},'status':{%s}}",
             metadata[0] ? "," : "", metadata, spec, status);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *object = json_loads(text, 0, NULL);
    assert_non_null(object);
    assert_int_equal(pod_from_json(object, &rules, &pod), 0);
    json_decref(object);
}

static void read_labels(const char *labels)
{
    char metadata[1024];

    snprintf(metadata, sizeof(metadata), "'labels':{%s}", labels);
    read_pod(metadata, "", "");
}

static void a_polyaxon_pod_is_a_run(void **state)
{
    (void)state;
    read_pod("'name':'p','namespace':'ml','labels':{" POLYAXON "},'annotations':{" KIND(
                 "job") ",'operation.polyaxon.com/owner':'acme','operation.polyaxon.com/"
                        "project':'vision',"
                        "'operation.polyaxon.com/name':'r\\u00e9s\\u001bnet'}",
             "", "");
    assert_string_equal(pod.namespace, "ml");
    assert_string_equal(pod.run.id, RUN);
    assert_string_equal(pod.run.platform, "polyaxon");
    assert_string_equal(pod.run.owner, "acme");
    assert_string_equal(pod.run.project, "vision");
    assert_string_equal(pod.run.name, "rés?net");
    assert_string_equal(pod.run.kind, "job");
    assert_string_equal(pod.workload_class, "training");
    read_labels(POLYAXON "," KIND("service"));
    assert_string_equal(pod.workload_class, "service");
    read_labels(MANAGED "'operation.polyaxon.com/uuid':'" RUN "'," KIND("tuner"));
    assert_string_equal(pod.workload_class, "tuning");
}

static void polyaxons_null_is_no_name(void **state)
{
    (void)state;
    read_labels(POLYAXON ",'operation.polyaxon.com/name':'null'");
    assert_string_equal(pod.run.id, RUN);
    assert_string_equal(pod.run.name, "");
    read_labels(POLYAXON ",'operation.polyaxon.com/name':'null-model'");
    assert_string_equal(pod.run.name, "null-model");
}

static void lookalikes_are_not_runs(void **state)
{
    (void)state;
    const char *labels[] = {
        "'app.kubernetes.io/managed-by':'helm','app.kubernetes.io/instance':'" RUN "'",
        MANAGED "'app.kubernetes.io/instance':'polyaxon-2.15.1'",
        POLYAXON "," KIND("notifier"),
        POLYAXON "," KIND("cleaner"),
        POLYAXON ",'app.kubernetes.io/component':'polyaxon-cleaners'",
    };

    for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
        read_labels(labels[i]);
        assert_string_equal(pod.run.id, "");
        assert_string_equal(pod.run.platform, "");
        assert_string_equal(pod.workload_class, "other");
    }
}

static void assert_replica(const char *labels, const char *role, int index)
{
    read_labels(labels);
    assert_string_equal(pod.run.role, role);
    assert_int_equal(pod.run.index, index);
}

#define INDEXED ",'batch.kubernetes.io/job-completion-index':'5'"
#define JOBSET(count)                                                                              \
    ",'jobset.sigs.k8s.io/replicatedjob-name':'node','jobset.sigs.k8s.io/"                         \
    "job-index':'0','jobset.sigs.k8s.io/replicatedjob-replicas':'" count "'"

static void operators_give_the_role_and_the_index(void **state)
{
    (void)state;
    assert_replica(POLYAXON, "", -1);
    assert_replica(POLYAXON INDEXED, "", 5);
    assert_replica(POLYAXON ",'training.kubeflow.org/replica-type':'worker','training.kubeflow.org/"
                            "replica-index':'0'" INDEXED,
                   "worker", 0);
    assert_replica(POLYAXON ",'training.kubeflow.org/job-role':'launcher'", "launcher", -1);
    assert_replica(POLYAXON JOBSET("1") INDEXED, "node", 5);
    assert_replica(POLYAXON JOBSET("2") INDEXED, "node-0", 5);
    assert_replica(POLYAXON ",'ray.io/node-type':'head'", "head", -1);
    assert_replica(POLYAXON ",'dask.org/component':'scheduler'", "scheduler", -1);
    assert_replica(
        POLYAXON
        ",'volcano.sh/job-name':'j','volcano.sh/task-spec':'ps','volcano.sh/task-index':'2'",
        "ps", 2);
    assert_replica(POLYAXON ",'volcano.sh/job-name':'j','volcano.sh/task-spec':'ps','volcano.sh/"
                            "task-index':'4294967296'",
                   "ps", -1);
}

static void read_environment(const char *variables)
{
    char spec[1024];

    snprintf(spec, sizeof(spec), "'containers':[{'env':[" ENV("TOKEN", "hunter2") ",%s]}]",
             variables);
    read_pod("'labels':{" POLYAXON "}", spec, "");
    assert_null(memmem(&pod, sizeof(pod), "hunter2", strlen("hunter2")));
}

static int replicas(const char *variables)
{
    read_environment(variables);
    return pod.run.replica_count;
}

static void replicas_are_pods_and_not_processes(void **state)
{
    (void)state;
    assert_int_equal(replicas(ENV("WORLD_SIZE", "3")), 3);
    assert_int_equal(replicas(ENV("WORLD_SIZE", "32") "," ENV("PET_NNODES", "4")), 4);
    assert_int_equal(replicas(ENV("WORLD_SIZE", "32") "," ENV("PET_NPROC_PER_NODE", "8")), 4);
    assert_int_equal(replicas(ENV("WORLD_SIZE", "2") "," ENV("PET_NNODES", "2:4")), 0);
    assert_int_equal(replicas(ENV("WORLD_SIZE", "$(N)")), 0);
    assert_int_equal(replicas(ENV("TF_CONFIG", "{\\'cluster\\':{\\'ps\\':[1],\\'w\\':[1,2]}}")), 3);
}

static void only_a_valid_traceparent_is_kept(void **state)
{
    (void)state;
    read_environment(ENV("TRACEPARENT", "00-" TRACE "-00f067aa0ba902b7-01"));
    assert_string_equal(pod.traceparent, "00-" TRACE "-00f067aa0ba902b7-01");
    read_environment(ENV("TRACEPARENT", "00-" TRACE "-0000000000000000-01"));
    assert_string_equal(pod.traceparent, "");
    read_pod("'annotations':{'traceparent':'00-" TRACE "-00f067aa0ba902b7-00'}", "", "");
    assert_string_equal(pod.traceparent, "00-" TRACE "-00f067aa0ba902b7-00");
}

static void devices_addresses_and_times(void **state)
{
    (void)state;
    const char *status = "'podIPs':[{'ip':'10.0.0.7'},{'ip':'junk'},{'ip':'FD00:0::7'}]";

    read_pod(
        "'creationTimestamp':'2026-01-01T02:00:00.25+02:00'",
        "'containers':[{'resources':{'limits':{'cpu':'9','nvidia.com/gpu':'4','rdma/hca':'1'}}},"
        "{'resources':{'limits':{'nvidia.com/mig-1g.5gb':'2','nvidia.com/gpumem':'900'}}}]",
        status);
    assert_int_equal(pod.gpus, 6);
    assert_int_equal(pod.rdma_devices, 1);
    assert_string_equal(pod.addresses[0], "10.0.0.7");
    assert_string_equal(pod.addresses[1], "fd00::7");
    assert_int_equal(pod.created_ns, NEW_YEAR_NS);
    read_pod("'creationTimestamp':'9999-01-01T00:00:00Z'", "'hostNetwork':true", status);
    assert_string_equal(pod.addresses[0], "");
    assert_int_equal(pod.created_ns, 0);
}

static void priority_and_chosen_labels_are_kept(void **state)
{
    (void)state;
    static const char *const keys[] = {"tier", "spot", "team", "note", NULL};

    rules.kept_labels = keys;
    read_pod("'labels':{'spot':'','tier':'gold'},'annotations':{'note':'x'}",
             "'priority':-10,'priorityClassName':'scavenger'", "");
    rules.kept_labels = NULL;
    assert_int_equal(pod.priority, -10);
    assert_string_equal(pod.priority_class, "scavenger");
    assert_string_equal(pod.labels[0].value, "gold");
    for (size_t i = 0; i < POD_MAX_KEPT_LABELS; i++)
        assert_int_equal(pod.labels[i].present, i < 2);
    read_pod("", "'priority':4294967297", "");
    assert_int_equal(pod.priority, 0);
}

static void containers_have_roles(void **state)
{
    (void)state;
    const char *status = "'containerStatuses':[{'name':'tb','containerID':'docker://a'},"
                         "{'name':'pytorch','containerID':'cri-o://"
                         "b'},{'name':'istio-proxy','containerID':'x://c'}],"
                         "'initContainerStatuses':[{'name':'git','containerID':'x://"
                         "d'},{'name':'fuse','containerID':'x://e'}]";
    const enum container_role roles[] = {CONTAINER_SIDECAR, CONTAINER_MAIN, CONTAINER_SIDECAR,
                                         CONTAINER_INIT, CONTAINER_SIDECAR};

    read_pod("",
             "'containers':[{'name':'tb'},{'name':'pytorch'}],'initContainers':[{'name':'git'},{'"
             "name':'fuse','restartPolicy':'Always'}]",
             status);
    assert_int_equal(pod.container_count, ARRAY_SIZE(roles));
    assert_string_equal(pod.containers[1].id, "b");
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        assert_int_equal(pod.containers[i].role, roles[i]);
    read_pod("", "", status);
    assert_int_equal(pod.containers[0].role, CONTAINER_MAIN);
    assert_int_equal(pod.containers[2].role, CONTAINER_SIDECAR);
}

static void assert_ending(bool ended, const char *reason, int exit_code)
{
    assert_int_equal(pod.ended, ended);
    assert_string_equal(pod.end_reason, reason);
    assert_int_equal(pod.exit_code, exit_code);
}

#define FAILED "'phase':'Failed',"
#define KILLED FAILED "'containerStatuses':[" ENDED("a", "Error", 137) "]"
#define DELETE_BY(time) "'deletionTimestamp':'2026-01-01T" time "Z','deletionGracePeriodSeconds':30"

static void endings(void **state)
{
    (void)state;
    read_pod("", "",
             FAILED "'containerStatuses':[" ENDED("a", "Completed", 0) "," ENDED("b", "OOMKilled",
                                                                                 137) "]");
    assert_ending(true, "OOMKilled", 137);
    assert_int_equal(pod.finished_ns, NEW_YEAR_NS + 60 * NS_PER_S);
    read_pod("", "", "'phase':'Succeeded'");
    assert_ending(true, "Completed", -1);
    read_pod("", "", KILLED ",'reason':'Evicted'");
    assert_ending(true, "Evicted", 137);
    read_pod("", "",
             KILLED ",'conditions':[{'type':'DisruptionTarget','status':'True','reason':'"
                    "PreemptionByScheduler'}]");
    assert_ending(true, "PreemptionByScheduler", 137);
    read_pod(DELETE_BY("00:01:20"), "", KILLED);
    assert_ending(true, "Deleted", 137);
    read_pod(DELETE_BY("00:09:00"), "", KILLED);
    assert_ending(true, "Error", 137);
    read_pod("", "'initContainers':[{'name':'i'}]",
             FAILED "'initContainerStatuses':[" ENDED("i", "OOMKilled", 137) "]");
    assert_ending(true, "OOMKilled", -1);
    read_pod("", "'restartPolicy':'Never','containers':[{'name':'pytorch'}]",
             "'phase':'Running','containerStatuses':[" ENDED("pytorch", "Completed", 0) "]");
    assert_ending(false, "Completed", 0);
}

static void no_pod_can_claim_the_cgroup_of_an_ordinary_one(void **state)
{
    (void)state;
    read_pod("'annotations':{'kubernetes.io/config.mirror':'0b9d5f1e-2c47-4a83-9e60-7f1a2b3c4d5e'}",
             "", "");
    assert_string_equal(pod.cgroup_uid, "u");
    read_pod("'annotations':{'kubernetes.io/config.hash':'" RUN "'}", "", "");
    assert_string_equal(pod.cgroup_uid, RUN);
}

static void wrong_types_stay_unknown(void **state)
{
    (void)state;
    read_pod("'name':7,'labels':[]", "'containers':{}", "'containerStatuses':[null,3,{'state':1}]");
    assert_string_equal(pod.name, "");
    assert_int_equal(pod.container_count, 0);
    assert_int_equal(pod_from_json(NULL, NULL, &pod), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_polyaxon_pod_is_a_run),
        cmocka_unit_test(polyaxons_null_is_no_name),
        cmocka_unit_test(lookalikes_are_not_runs),
        cmocka_unit_test(operators_give_the_role_and_the_index),
        cmocka_unit_test(replicas_are_pods_and_not_processes),
        cmocka_unit_test(only_a_valid_traceparent_is_kept),
        cmocka_unit_test(devices_addresses_and_times),
        cmocka_unit_test(priority_and_chosen_labels_are_kept),
        cmocka_unit_test(containers_have_roles),
        cmocka_unit_test(endings),
        cmocka_unit_test(no_pod_can_claim_the_cgroup_of_an_ordinary_one),
        cmocka_unit_test(wrong_types_stay_unknown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
