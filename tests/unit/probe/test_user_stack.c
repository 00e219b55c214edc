#include "tests/unit/base/harness.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "exporter/probe/user_stack.h"

static bool submit(const char *address, uint64_t cgroup)
{
    const struct wait_event wait = {
        .header.cgroup = cgroup, .pid = getpid(), .user.frames = {(uintptr_t)address + 2}};

    return user_stack_submit(&(struct probe_event){.name = "wait"}, &wait);
}

/* Opening a file blocks while another descriptor has a lease on it, as on a mount that hangs. */
TEST(a_file_that_hangs_delays_no_caller_and_loses_no_event)
{
    struct probe_event event;
    uint64_t cgroup, submitted = 0;

    append_text("program", "code");
    AUTO(close) int fd = open("program", O_RDONLY);
    const char *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    signal(SIGIO, SIG_IGN);
    assert_int_equal(fcntl(fd, F_SETLEASE, F_WRLCK), 0);
    while (submit(code, submitted))
        assert_true(++submitted < 1000);
    assert_false(user_stack_collect(false, &event, &cgroup));
    for (uint64_t i = 0; i < submitted; i++) {
        assert_true(user_stack_collect(true, &event, &cgroup));
        assert_int_equal(cgroup, i);
        assert_string_equal(event.text, "");
    }

    assert_int_equal(fcntl(fd, F_SETLEASE, F_UNLCK), 0);
    assert_true(submit(code, 7) && user_stack_collect(true, &event, &cgroup));
    assert_string_equal(event.text, "program+0x1");
    assert_false(user_stack_collect(true, &event, &cgroup));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_file_that_hangs_delays_no_caller_and_loses_no_event),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
