#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/json_split.h"

/* Each object's "n" as a digit, or ! for one that was skipped. */
static char seen[16];

static int note(void *context, const json_t *object)
{
    (void)context;
    seen[strlen(seen)] = object ? '0' + json_integer_value(json_object_get(object, "n")) : '!';
    return 0;
}

static struct json_split start(size_t depth)
{
    memset(seen, 0, sizeof(seen));
    return (struct json_split){.object_depth = depth, .on_object = note};
}

static void feed(struct json_split *split, const char *text, size_t times)
{
    while (times--)
        assert_int_equal(json_split_feed(split, text, strlen(text)), 0);
}

static void a_list_splits_alike_wherever_it_is_cut(void **state)
{
    (void)state;
    const char *text = "{\"items\": [{\"n\":1,\"s\":\"}]\\\"{\\\\\"},\n{\"a\":[{}],\"n\":2}], "
                       "\"metadata\":{\"continue\":\"[{\"}}\n";

    for (size_t cut = 1; cut < strlen(text) - 1; cut++) {
        struct json_split split = start(2);
        assert_int_equal(json_split_feed(&split, text, cut), 0);
        assert_true(json_split_is_cut(&split));
        feed(&split, text + cut, 1);
        assert_false(json_split_is_cut(&split));
        assert_string_equal(seen, "12");
        json_t *frame = json_split_frame(&split);
        json_t *next = json_object_get(json_object_get(frame, "metadata"), "continue");
        assert_string_equal(json_string_value(next), "[{");
        json_decref(frame);
        json_split_done(&split);
    }
}

static void bad_objects_do_not_spoil_their_neighbours(void **state)
{
    (void)state;
    struct json_split split = start(0);

    feed(&split, "{\"n\":1,\"s\":\"\\u0000\"}\n{\"n\":oops}\n{\"n\":2}{\"s\":\"", 1);
    feed(&split, "0123456789abcdef", JSON_SPLIT_MAX_SIZE / 8);
    assert_in_range(split.object.capacity, 1, JSON_SPLIT_MAX_SIZE);
    feed(&split, "\"}{\"n\":3}{\"a\":[", 1);
    feed(&split, "0,", JSON_SPLIT_MAX_VALUES);
    feed(&split, "0]}{\"n\":4}", 1);
    assert_string_equal(seen, "1!2!3!4");
    assert_int_equal(json_split_feed(&split, "<html>", 6), -EBADMSG);
    json_split_done(&split);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_splits_alike_wherever_it_is_cut),
        cmocka_unit_test(bad_objects_do_not_spoil_their_neighbours),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
