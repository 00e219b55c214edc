#include "tests/unit/base/harness.h"

#include "exporter/record/placement.h"

static bool shares(const char *platform, const char *role, int index, int count)
{
    AUTO_ARENA arena = {0};
    struct span span = {0};

    attrs_set_string(&arena, &span.attrs, "ml.run.platform", platform);
    attrs_set_string(&arena, &span.attrs, "ml.replica.role", role);
    if (index >= 0)
        attrs_set_int(&arena, &span.attrs, "ml.replica.index", index);
    if (count)
        attrs_set_int(&arena, &span.attrs, "ml.replica.count", count);
    return placement_shares(&span);
}

TEST(a_run_that_is_known_to_be_narrow_shares)
{
    assert_true(shares("exec", "", -1, 0));
    assert_true(shares("polyaxon", "", -1, 0));
    assert_true(shares("kubeflow", "worker", 15, 16));
    assert_true(shares("jobset", "workers-0", 7, 0));
    assert_true(shares("batch", "", 7, 0));
}

TEST(a_pod_that_may_be_one_of_many_does_not)
{
    assert_false(shares("kubeflow", "master", 0, 17));
    assert_false(shares("slurm", "", -1, 0));
    assert_false(shares("batch", "", -1, 0));
    assert_false(shares("batch", "", 8, 0));
    assert_false(shares("batch", "", 16, 1));
    assert_false(shares("jobset", "workers-3", 0, 4));
    assert_false(shares("polyaxon", "gpu-group", -1, 0));
    assert_false(shares("acme", "", -1, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_that_is_known_to_be_narrow_shares),
        cmocka_unit_test(a_pod_that_may_be_one_of_many_does_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
