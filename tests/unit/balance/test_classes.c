#include "exporter/balance/classes.h"
#include "tests/unit/base/harness.h"

static struct balance_policy policy;
static struct balance_class *const batch = &policy.classes[0], *const web = &policy.classes[1];
static struct pod_identity pod;

/* Every pod that is labelled `batch` yields, and every service is protected where it may be. */
static int reset(void **state)
{
    static const char *const namespaces[] = {"serving", NULL}, *const kinds[] = {"service", NULL};

    (void)state;
    policy = (struct balance_policy){.class_count = 2, .protected_namespaces = namespaces};
    *batch = class_with_defaults("batch", ROLE_YIELDING);
    batch->labels[1] = "batch";
    *web = class_with_defaults("web", ROLE_PROTECTED);
    web->run_kinds = kinds;
    pod = (struct pod_identity){
        .namespace = "serving", .run.index = -1, .labels[1] = {true, "batch"}};
    return 0;
}

TEST(every_condition_must_hold)
{
    assert_ptr_equal(class_of_pod(&policy, &pod), batch);
    batch->max_priority = -1;
    assert_null(class_of_pod(&policy, &pod));
    pod.priority = -1;
    assert_ptr_equal(class_of_pod(&policy, &pod), batch);
    strcpy(pod.labels[1].value, "batch2");
    assert_null(class_of_pod(&policy, &pod));
}

TEST(protection_wins_but_only_in_a_listed_namespace)
{
    strcpy(pod.run.kind, "service");
    assert_ptr_equal(class_of_pod(&policy, &pod), web);
    strcpy(pod.namespace, "serving-too");
    assert_ptr_equal(class_of_pod(&policy, &pod), batch);
}

TEST(distributed_and_gpu_runs_yield_only_if_the_class_says_so)
{
    pod.run.replica_count = 1;
    strcpy(pod.run.role, "master");
    assert_ptr_equal(class_of_pod(&policy, &pod), batch);
    for (pod.run.replica_count = 0; pod.run.replica_count <= 2; pod.run.replica_count += 2)
        assert_null(class_of_pod(&policy, &pod));
    batch->distributed = true;
    assert_ptr_equal(class_of_pod(&policy, &pod), batch);
    pod.gpus = 1;
    assert_null(class_of_pod(&policy, &pod));
    batch->gpu = true;
    assert_ptr_equal(class_of_pod(&policy, &pod), batch);
}

TEST(a_class_that_names_a_cgroup_selects_no_pod)
{
    *batch = class_with_defaults("batch", ROLE_YIELDING);
    batch->cgroup = "/sys/fs/cgroup/batch";
    assert_null(class_of_pod(&policy, &pod));
}

TEST(weights_compare_only_with_a_sibling_or_its_descendants)
{
    assert_true(weights_compare("/pods/burstable/job", "/pods/burstable/web"));
    assert_true(weights_compare("/pods/job", "/pods/burstable/web"));
    assert_false(weights_compare("/pods/burstable/job", "/pods/web"));
    assert_false(weights_compare("/pods/burstable/job", "/pods/burstable2/web"));
    assert_false(cgroup_is_within("/pods/job2", "/pods/job"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_condition_must_hold, reset),
        cmocka_unit_test_setup(protection_wins_but_only_in_a_listed_namespace, reset),
        cmocka_unit_test_setup(distributed_and_gpu_runs_yield_only_if_the_class_says_so, reset),
        cmocka_unit_test_setup(a_class_that_names_a_cgroup_selects_no_pod, reset),
        cmocka_unit_test(weights_compare_only_with_a_sibling_or_its_descendants),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
