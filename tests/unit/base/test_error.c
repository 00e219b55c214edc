#include "exporter/base/error.h"

#include "tests/unit/base/harness.h"

TEST(an_error_can_quote_itself)
{
    struct error error;

    assert_int_equal(error_no_memory(&error), -ENOMEM);
    assert_int_equal(error_set(&error, -EIO, "step %d: %s", 2, error.text), -EIO);
    assert_string_equal(error.text, "step 2: out of memory");
}

TEST(a_long_error_is_cut_and_an_unwanted_one_is_dropped)
{
    struct error error;

    error_format(&error, "%2000s", "");
    assert_int_equal(strlen(error.text), sizeof(error.text) - 1);
    assert_int_equal(error_set(NULL, -EIO, "unwanted"), -EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_can_quote_itself),
        cmocka_unit_test(a_long_error_is_cut_and_an_unwanted_one_is_dropped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
