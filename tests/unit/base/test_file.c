#include "exporter/base/file.h"

#include <errno.h>
#include <fcntl.h>

#include "exporter/base/cleanup.h"
#include "tests/unit/base/harness.h"

TEST(a_file_is_read_up_to_its_limit)
{
    static char content[10001];
    AUTO(free) char *text = NULL;
    size_t size = 0;

    append_text("file", memset(content, 'x', 10000));
    assert_int_equal(file_read("file", 9999, &text, &size), -EFBIG);
    assert_int_equal(file_read("/dev/zero", 9999, &text, &size), -EFBIG);
    assert_int_equal(file_read("missing", 9999, &text, &size), -ENOENT);
    assert_int_equal(file_read(".", 9999, &text, &size), -EISDIR);
    assert_null(text);
    assert_int_equal(file_read("file", 10000, &text, &size), 0);
    assert_int_equal(size, 10000);
    assert_string_equal(text, content);
}

TEST(a_kernel_file_is_never_created)
{
    char start[4];

    assert_int_equal(file_write_at(AT_FDCWD, "file", "max 100"), -ENOENT);
    append_text("file", "");
    assert_int_equal(file_write_at(AT_FDCWD, "file", "max 100"), 0);
    assert_int_equal(file_read_at(AT_FDCWD, "file", start, sizeof(start)), 3);
    assert_string_equal(start, "max");
}

TEST(directories_are_made_with_their_parents)
{
    assert_int_equal(file_make_directories("a/b//c/", 0755), 0);
    assert_int_equal(file_make_directories("a/b/c", 0755), 0);
    append_text("a/b/c/file", "");
    assert_int_equal(file_make_directories("a/b/c/file/d", 0755), -ENOTDIR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_file_is_read_up_to_its_limit),
        scratch_test(a_kernel_file_is_never_created),
        scratch_test(directories_are_made_with_their_parents),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
