#include "exporter/net/backoff.h"

#include "exporter/base/cleanup.h"
#include "tests/unit/base/harness.h"

TEST(the_delay_doubles_up_to_a_cap)
{
    static const uint64_t usual_s[] = {1, 2, 4, 8, 16, 30, 30};
    static const uint64_t hurried_ms[] = {100, 200, 400, 800, 1000, 1000, 1000};
    struct backoff usual = {0}, hurried = {0};

    for (size_t i = 0; i < ARRAY_SIZE(usual_s); i++) {
        assert_int_equal(backoff_next_ns(&usual, 0, false, 0), usual_s[i] * NS_PER_S);
        assert_int_equal(backoff_next_ns(&hurried, 0, true, 0), hurried_ms[i] * NS_PER_MS);
    }
}

TEST(the_servers_delay_is_a_capped_starting_point)
{
    struct backoff backoff = {0};

    assert_int_equal(backoff_next_ns(&backoff, 7 * NS_PER_S, false, 0), 7 * NS_PER_S);
    assert_int_equal(backoff_next_ns(&backoff, 0, false, 0), 14 * NS_PER_S);
    assert_int_equal(backoff_next_ns(&backoff, UINT64_MAX, true, 0), 300 * NS_PER_S);
}

TEST(jitter_adds_up_to_a_quarter)
{
    assert_in_range(backoff_next_ns(&(struct backoff){0}, 0, false, UINT32_MAX), 1240 * NS_PER_MS,
                    1250 * NS_PER_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_delay_doubles_up_to_a_cap),
        cmocka_unit_test(the_servers_delay_is_a_capped_starting_point),
        cmocka_unit_test(jitter_adds_up_to_a_quarter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
