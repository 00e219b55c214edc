#include "tests/unit/base/harness.h"

#include <math.h>

#include "bpf/offcpu.h"

TEST(each_bucket_includes_its_bound_and_nothing_above)
{
    for (int bucket = 0; bucket < DURATION_BUCKETS - 1; bucket++) {
        uint64_t bound_ns = (uint64_t)floor(ldexp(1e9, DURATION_FIRST_EXPONENT + bucket));
        assert_int_equal(duration_bucket(bound_ns), bucket);
        assert_int_equal(duration_bucket(bound_ns + 1), bucket + 1);
    }
    assert_int_equal(duration_bucket(0), 0);
    assert_int_equal(duration_bucket(UINT64_MAX), DURATION_BUCKETS - 1);
}

TEST(a_brief_wait_is_exactly_one_that_fits_a_slots_buckets)
{
    assert_int_equal(duration_bucket(BRIEF_WAIT_NS), BRIEF_BUCKETS - 1);
    assert_int_equal(duration_bucket(BRIEF_WAIT_NS + 1), BRIEF_BUCKETS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_bucket_includes_its_bound_and_nothing_above),
        cmocka_unit_test(a_brief_wait_is_exactly_one_that_fits_a_slots_buckets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
