#include "exporter/base/text.h"

#include "exporter/base/cleanup.h"
#include "tests/unit/base/harness.h"

TEST(cleaning_keeps_text_and_replaces_the_rest)
{
    static const char *const cases[][2] = {
        {"naïve 日本 🚀", "naïve 日本 🚀"},
        {"a\x1b[2J\r\n\t\x7f", "a?[2J????"},
        {"\xc2\x9b", "?"},                    /* a control character of two bytes */
        {"\xe2\x80\xae.\xe2\x80\xac", "?.?"}, /* a direction override and its end */
        {"\xc0\xaf", "??"},                   /* overlong */
        {"\xed\xa0\x80", "???"},              /* a surrogate */
        {"\xf4\x90\x80\x80", "????"},         /* past U+10FFFF */
        {"cut \xe6\x97", "cut ??"},
        {NULL, ""},
    };
    char out[32];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        TEXT_COPY(out, cases[i][0]);
        assert_string_equal(out, cases[i][1]);
    }
}

TEST(cleaning_finds_any_byte_at_any_place_in_a_long_text)
{
    for (int byte = 1; byte <= UINT8_MAX; byte++) {
        for (size_t at = 0; at < 20; at++) {
            char text[] = "~ twenty plain ones~", out[sizeof(text)];

            text[at] = (char)byte;
            TEXT_COPY(out, text);
            if (byte < ' ' || byte > '~')
                text[at] = '?';
            assert_string_equal(out, text);
        }
    }
}

TEST(cleaning_stays_within_both_sizes)
{
    const char unterminated[] = {'a', 'b', (char)0xc3};
    char out[6];

    TEXT_COPY(out, "日本");
    assert_string_equal(out, "日");
    TEXT_COPY(out, "abcdef");
    assert_string_equal(out, "abcde");
    text_clean(out, sizeof(out), unterminated, sizeof(unterminated));
    assert_string_equal(out, "ab?");
}

TEST(prefixes_and_suffixes)
{
    assert_true(text_starts_with("a.scope", "a.") && text_ends_with("a.scope", ".scope"));
    assert_false(text_starts_with("a", "a.") || text_ends_with("e", ".scope"));
    assert_false(text_starts_with("a.scope", "scope") || text_ends_with("a.scope", "a."));
}

TEST(hex_has_an_exact_length)
{
    uint8_t bytes[2];
    char text[5];

    assert_true(hex_decode(bytes, 2, "0aF9"));
    hex_encode(text, bytes, 2);
    assert_string_equal(text, "0af9");
    assert_false(hex_decode(bytes, 2, "0af") || hex_decode(bytes, 2, "0af90"));
    assert_false(hex_decode(bytes, 2, "0afg") || hex_decode(bytes, 2, "0af9-"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cleaning_keeps_text_and_replaces_the_rest),
        cmocka_unit_test(cleaning_finds_any_byte_at_any_place_in_a_long_text),
        cmocka_unit_test(cleaning_stays_within_both_sizes),
        cmocka_unit_test(prefixes_and_suffixes),
        cmocka_unit_test(hex_has_an_exact_length),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
