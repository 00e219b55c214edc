/* cmocka with the headers that it needs first, and a directory for each test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

static inline int enter_scratch(void **state)
{
    *state = strdup("/tmp/runprobe-test-XXXXXX");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline int leave_scratch(void **state)
{
    int result = chdir("/") ?: nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

    free(*state);
    return result;
}

/* Runs in an empty working directory. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
#define TEST(name) static void name(__attribute__((unused)) void **state)

static inline void append_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "a");

    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

/* What is written to standard error between these two, up to 4 KiB. */
static inline int capture_stderr(void)
{
    int saved_fd = dup(STDERR_FILENO);
    FILE *file = tmpfile();

    dup2(fileno(file), STDERR_FILENO);
    fclose(file);
    return saved_fd;
}

static inline const char *captured_stderr(int saved_fd)
{
    static char text[4096];
    ssize_t size = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);

    dup2(saved_fd, STDERR_FILENO);
    close(saved_fd);
    text[size > 0 ? size : 0] = '\0';
    return text;
}
