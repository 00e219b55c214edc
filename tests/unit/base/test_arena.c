#include "exporter/base/arena.h"

#include <stdalign.h>

#include "tests/unit/base/harness.h"

TEST(memory_is_zeroed_aligned_and_never_shared)
{
    static const char zeros[20000];
    AUTO_ARENA arena = {0};

    for (size_t size = 1; size < sizeof(zeros); size += 331) {
        char *bytes = arena_alloc(&arena, size);
        assert_int_equal((uintptr_t)bytes % alignof(max_align_t), 0);
        assert_memory_equal(bytes, zeros, size);
        memset(bytes, 0xff, size);
    }
}

TEST(an_array_keeps_its_items_as_it_grows)
{
    AUTO_ARENA arena = {0};
    size_t *items = NULL, count = 0;

    for (size_t i = 0; i < 1000; i++) {
        size_t *item = ARENA_APPEND(&arena, items, count);
        if (item)
            *item += i;
        assert_string_equal(arena_text(&arena, "in\nbetween"), "in?between");
    }
    assert_int_equal(count, 1000);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(items[i], i);
}

TEST(a_failure_sticks_until_the_arena_is_done)
{
    struct arena arena = {0};

    assert_null(arena_alloc(&arena, SIZE_MAX));
    assert_non_null(arena_alloc(&arena, 1));
    assert_true(arena.failed);
    arena_done(&arena);
    assert_false(arena.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_zeroed_aligned_and_never_shared),
        cmocka_unit_test(an_array_keeps_its_items_as_it_grows),
        cmocka_unit_test(a_failure_sticks_until_the_arena_is_done),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
