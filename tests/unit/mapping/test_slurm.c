#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "mapping/cgroup_tree.h"

#define SCOPE "/sys/fs/cgroup/system.slice/slurmstepd.scope"
#define POD "/kubepods/pod0b9d5f1e-2c47-4a83-9e60-7f1a2b3c4d5e"

static struct pod_identity job_at(const char *path, const char *cluster, const char *host)
{
    struct pod_identity job;

    assert_true(slurm_identify(path, &(struct slurm_site){cluster, host}, &job));
    return job;
}

static void nodes_agree_on_the_run_and_differ_as_replicas(void **state)
{
    (void)state;
    struct pod_identity one = job_at(SCOPE "/job_42", "hpc", "n1");
    struct pod_identity step = job_at(SCOPE "/job_42/step_0/user/task_3", "hpc", "n1");
    struct pod_identity two = job_at("/system.slice/n2_slurmstepd.scope/job_42", "hpc", "n2");

    assert_string_equal(one.run.id, "slurm-hpc-42");
    assert_string_equal(one.run.name, "42");
    assert_string_equal(two.run.id, one.run.id);
    assert_string_equal(step.uid, one.uid);
    assert_string_not_equal(two.uid, one.uid);
    assert_string_not_equal(job_at(SCOPE "/job_42", "hpc", "n2").uid, one.uid);
    assert_string_equal(job_at(SCOPE "/job_42", NULL, "n1").run.id, "slurm-42");
    assert_string_equal(job_at(SCOPE "/sEKNKTV3WPV500/step_1", "hpc", "n1").run.id,
                        "sEKNKTV3WPV500");
    assert_int_equal(one.container_count, 0);
    assert_string_equal(step.containers[0].name, "step_0");
    assert_int_equal(step.containers[0].role, CONTAINER_MAIN);
    assert_int_equal(job_at(SCOPE "/job_42/step_extern", NULL, "n1").containers[0].role,
                     CONTAINER_SIDECAR);
}

static void lookalikes_are_no_jobs(void **state)
{
    (void)state;
    const char *paths[] = {SCOPE,
                           SCOPE "/system",
                           SCOPE "/job_",
                           SCOPE "/job_4x",
                           SCOPE "/job_12345678901",
                           SCOPE "/sEKNKTV3WPV50",
                           SCOPE "/system/job_1",
                           "/myslurmstepd.scope/job_1",
                           "/user.slice/user-1000.slice/slurmstepd.scope/job_1",
                           POD SCOPE "/job_1"};
    struct pod_identity job;

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        assert_false(slurm_identify(paths[i], &(struct slurm_site){NULL, "n1"}, &job));
    assert_string_equal(job_at(SCOPE "/job_1/step_0" POD SCOPE "/job_2", NULL, "n1").run.name, "1");
}

static void a_jobs_old_cgroups_follow_it_to_its_new_one(void **state)
{
    (void)state;
    static const struct slurm_site site = {NULL, "n1"};
    AUTO(cgroup_tree_free) struct cgroup_tree *tree = NULL;

    assert_int_equal(cgroup_tree_new("tests/data/platforms", NULL, 16, &tree), 0);
    cgroup_tree_find_jobs(tree, &site);
    assert_int_equal(cgroup_tree_scan(tree, 1), 0);
    assert_non_null(
        cgroup_tree_add(tree, 1, cgroup_tree_next(tree, NULL)->id, "slurmstepd.scope", 1));
    const struct cgroup_node *job = cgroup_tree_add(tree, 2, 1, "job_7", 1);
    const struct cgroup_node *step = cgroup_tree_add(tree, 3, 2, "step_0", 1);
    const struct cgroup_node *other = cgroup_tree_add(tree, 4, 1, "job_8", 1);
    assert_int_equal(step->pod_cgroup, 2);
    assert_non_null(cgroup_tree_add(tree, 5, 1, "job_7", 2));
    assert_int_equal(job->pod_cgroup, 5);
    assert_int_equal(step->pod_cgroup, 5);
    assert_int_equal(other->pod_cgroup, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_agree_on_the_run_and_differ_as_replicas),
        cmocka_unit_test(lookalikes_are_no_jobs),
        cmocka_unit_test(a_jobs_old_cgroups_follow_it_to_its_new_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
