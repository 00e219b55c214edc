#include "exporter/base/token.h"
#include "tests/unit/base/scratch_files.h"

#define SAVED(text) scratch_bytes("token", text, sizeof(text) - 1)

static void assert_token(const char *path, const char *text)
{
    AUTO(free) char *header = NULL;
    struct error error;

    assert_int_equal(token_load_header(path, text, "X", "Bearer", &header, &error), 0);
    assert_string_equal(header, "Authorization: Bearer hunter2");
}

static void assert_refused(const char *path, const char *cause)
{
    AUTO(free) char *token = NULL;
    struct error error;

    assert_int_equal(token_load(path, NULL, NULL, &token, &error), -EINVAL);
    assert_null(token);
    assert_contains(error.text, path);
    assert_contains(error.text, cause);
    assert_null(strstr(error.text, "hunter"));
}

static void a_token_is_the_same_however_it_was_saved(void **state)
{
    (void)state;
    assert_token(SAVED("hunter2"), "the file wins");
    assert_token(SAVED("\xef\xbb\xbfhunter2\r\n"), NULL);
    assert_token(SAVED("\n \thunter2 \r\n\r\n"), NULL);
    assert_token(NULL, "\xef\xbb\xbfhunter2\r");
}

static void a_refusal_names_the_cause_and_keeps_the_secret(void **state)
{
    static char long_token[TOKEN_MAX_BYTES + 2];

    (void)state;
    assert_refused(SAVED("\xef\xbb\xbf\r\n"), "empty");
    assert_refused(SAVED("\xff\xfeh\0u\0\r\0\n\0"), "UTF-16");
    assert_refused(SAVED("\xfe\xff\0h\0u\0\n"), "UTF-16");
    assert_refused(SAVED("hunter2\r\nX-Other:1\r\n"), "several lines");
    assert_refused(SAVED("Bearer hunter2"), "a space");
    assert_refused(SAVED("hunter2\xc2\xa0"), "not ASCII");
    assert_refused(SAVED("hunter\r2"), "not ASCII");
    assert_refused(scratch_file("token", memset(long_token, 'x', TOKEN_MAX_BYTES + 1)), "64 KiB");
    assert_refused("/no/such", "No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_is_the_same_however_it_was_saved),
        cmocka_unit_test(a_refusal_names_the_cause_and_keeps_the_secret),
    };

    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
