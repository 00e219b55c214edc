#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/units.h"

static uint64_t parsed(int (*parse)(const char *, uint64_t *), const char *text)
{
    uint64_t value = 0;

    assert_int_equal(parse(text, &value), 0);
    return value;
}

static void durations_are_exact(void **state)
{
    (void)state;
    assert_int_equal(parsed(units_parse_duration, "500ms"), 500 * NS_PER_MS);
    assert_int_equal(parsed(units_parse_duration, "1.5s"), 1500 * NS_PER_MS);
    assert_int_equal(parsed(units_parse_duration, "0.000000001s"), 1);
    assert_int_equal(parsed(units_parse_duration, "5 m"), 300 * NS_PER_S);
    assert_int_equal(parsed(units_parse_duration, "1h1m30s"), 3690 * NS_PER_S);
    assert_int_equal(parsed(units_parse_duration, "20µs"), 20000);
    assert_int_equal(parsed(units_parse_duration, "3 min 05 s"), 185 * NS_PER_S);
}

static void sizes_tell_binary_from_decimal(void **state)
{
    (void)state;
    assert_int_equal(parsed(units_parse_size, "1GiB"), 1 << 30);
    assert_int_equal(parsed(units_parse_size, "512Mi"), 512 << 20);
    assert_int_equal(parsed(units_parse_size, "1.5 GB"), 1500000000);
    assert_int_equal(parsed(units_parse_size, "4096"), 4096);
    assert_int_equal(parsed(units_parse_count, "18446744073709551615"), UINT64_MAX);
}

static void junk_is_refused_by_every_parser(void **state)
{
    (void)state;
    const char *texts[] = {"",      "s",     "-1s", "+1",   " 1",    "1 ",  "1.s",
                           ".5s",   "1,5s",  "1e3", "0x10", "10sx",  "1s5", "1.5",
                           "1_000", "1GiB2", "1mb", "1S",   "1.2.3s"};
    uint64_t value = 7;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        assert_int_equal(units_parse_duration(texts[i], &value), -EINVAL);
        assert_int_equal(units_parse_size(texts[i], &value), -EINVAL);
        assert_int_equal(units_parse_count(texts[i], &value), -EINVAL);
    }
    assert_int_equal(units_parse_duration("60", &value), -EINVAL);
    assert_int_equal(value, 7);
}

static void overflow_does_not_wrap(void **state)
{
    (void)state;
    uint64_t value;

    assert_int_equal(units_parse_count("18446744073709551616", &value), -ERANGE);
    assert_int_equal(units_parse_duration("18446744073.8s", &value), -ERANGE);
    assert_int_equal(units_parse_duration("200000d200000d", &value), -ERANGE);
    assert_int_equal(units_parse_size("16777216TiB", &value), -ERANGE);
}

static void formatted_values_parse_back(void **state)
{
    (void)state;
    char text[UNITS_TEXT_SIZE];

    for (uint64_t value = 1; value < UINT64_MAX / 60; value *= 60) {
        units_format_duration(text, value);
        assert_int_equal(parsed(units_parse_duration, text), value);
        units_format_size(text, value);
        assert_int_equal(parsed(units_parse_size, text), value);
    }
    units_format_duration(text, 90 * NS_PER_S);
    assert_string_equal(text, "90s");
    units_format_size(text, 3 << 20);
    assert_string_equal(text, "3MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_exact),
        cmocka_unit_test(sizes_tell_binary_from_decimal),
        cmocka_unit_test(junk_is_refused_by_every_parser),
        cmocka_unit_test(overflow_does_not_wrap),
        cmocka_unit_test(formatted_values_parse_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
