/* cmocka, and a directory of files that lasts for one group of tests. */
#pragma once

#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)

static inline char *scratch_directory(void)
{
    static char path[] = "/tmp/runprobe-test-XXXXXX";

    return path;
}

static inline int scratch_setup(void **state)
{
    (void)state;
    return mkdtemp(scratch_directory()) ? 0 : -1;
}

static inline int scratch_remove(const char *path, const struct stat *info, int type)
{
    (void)info;
    return type == FTW_D ? 0 : remove(path);
}

static inline int scratch_teardown(void **state)
{
    (void)state;
    return ftw(scratch_directory(), scratch_remove, 1) || remove(scratch_directory());
}

/* The path is valid until the next call. */
static inline char *scratch_bytes(const char *name, const void *bytes, size_t size)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", scratch_directory(), name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

static inline char *scratch_file(const char *name, const char *text)
{
    return scratch_bytes(name, text, strlen(text));
}
