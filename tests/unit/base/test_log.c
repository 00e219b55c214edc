#include "exporter/base/log.h"

#include <errno.h>

#include "tests/unit/base/harness.h"

TEST(a_message_is_one_clean_line)
{
    int saved_fd = capture_stderr();

    errno = EBUSY;
    log_warn("pod %s", "a\nrunprobe: \x1b[2J");
    int errno_after = errno;
    assert_string_equal(captured_stderr(saved_fd), "runprobe: warning: pod a?runprobe: ?[2J\n");
    assert_int_equal(errno_after, EBUSY);
}

TEST(the_level_hides_lesser_messages)
{
    int saved_fd = capture_stderr();

    log_debug("hidden");
    log_info("shown");
    log_set_level(LOG_LEVEL_ERROR);
    log_warn("hidden");
    log_error("failed");
    assert_string_equal(captured_stderr(saved_fd), "runprobe: shown\nrunprobe: failed\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_is_one_clean_line),
        cmocka_unit_test(the_level_hides_lesser_messages),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
