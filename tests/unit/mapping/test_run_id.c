#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/base/text.h"
#include "mapping/run_id.h"

#define UUID "8f14e45fceea467fa1b2c3d4e5f60718"
#define DASHED "8F14E45F-CEEA-467F-A1B2-C3D4E5F60718"

static struct run_identity parsed(const char *text, const char *id, const char *owner,
                                  const char *project)
{
    struct run_identity run;

    assert_int_equal(run_id_parse(text, &run, NULL), 0);
    assert_string_equal(run.id, id);
    assert_string_equal(run.owner, owner);
    assert_string_equal(run.project, project);
    assert_string_equal(run.platform, owner[0] ? "polyaxon" : "");
    assert_int_equal(run.index, -1);
    return run;
}

static void every_spelling_gives_one_id(void **state)
{
    (void)state;
    parsed(UUID, UUID, "", "");
    parsed(" " DASHED "\r\n", UUID, "", "");
    parsed("acme.vision.runs." DASHED, UUID, "acme", "vision");
    parsed("https://plx.example/ui/acme/vision/runs/" UUID "/logs?a=b", UUID, "acme", "vision");
    parsed("http://plx:8000/api/v1/runs/runs/runs/" UUID "#top", UUID, "runs", "runs");
}

static void other_ids_stay_as_clean_text(void **state)
{
    (void)state;
    parsed("Nightly-42", "Nightly-42", "", "");
    parsed("a.b.runs.7", "a.b.runs.7", "", "");
    parsed("a\033[2Jb", "a?[2Jb", "", "");
}

static void unusable_ids_are_refused(void **state)
{
    (void)state;
    char long_id[NAME_SIZE + 1] = "";
    const char *texts[] = {" ", "https://me:secret@plx/ui/acme/vision/runs/",
                           ("https://secret/p/runs/" UUID), "http://",
                           memset(long_id, 'x', NAME_SIZE)};
    struct run_identity run;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        assert_int_equal(run_id_parse(texts[i], &run, &error), -EINVAL);
        assert_null(strstr(error.text, "secret"));
    }
}

static void assert_trace(const char *id, const char *expected)
{
    uint8_t trace_id[TRACE_ID_BYTES];
    char text[RUN_UUID_SIZE];

    run_id_to_trace(id, trace_id);
    hex_encode(text, trace_id, sizeof(trace_id));
    assert_string_equal(text, expected);
}

/* The hashes are from sha256sum. */
static void trace_ids(void **state)
{
    (void)state;
    assert_trace(UUID, UUID);
    assert_trace("abc", "ba7816bf8f01cfea414140de5dae2223");
    assert_trace("00000000000000000000000000000000", "84e0c0eafaa95a34c293f278ac52e45c");
}

static void generated_ids_are_fresh_uuids(void **state)
{
    (void)state;
    char first[RUN_UUID_SIZE], second[RUN_UUID_SIZE];

    assert_int_equal(run_id_generate(first), 0);
    assert_int_equal(run_id_generate(second), 0);
    assert_string_not_equal(first, second);
    assert_trace(first, first);
    assert_int_equal(first[12], '4');
}

static const char *url_of(const char *base, const struct run_identity *run, size_t size)
{
    static char url[256];

    run_url(url, size, base, run);
    return url;
}

static void links_are_escaped_and_whole_or_absent(void **state)
{
    (void)state;
    struct run_identity run = parsed("a/b.<é>.runs." UUID, UUID, "a/b", "<é>");
    struct run_identity bare = parsed(UUID, UUID, "", "");

    assert_string_equal(url_of("https://plx/", &run, 256),
                        "https://plx/ui/a%2Fb/%3C%C3%A9%3E/runs/" UUID "/");
    assert_string_equal(url_of("https://plx/", &run, 40), "");
    assert_string_equal(url_of(NULL, &run, 256), "");
    assert_string_equal(url_of("javascript:x", &run, 256), "");
    assert_string_equal(url_of("https://plx", &bare, 256), "");
    TEXT_COPY(run.owner, "..");
    assert_string_equal(url_of("https://plx", &run, 256), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_one_id),
        cmocka_unit_test(other_ids_stay_as_clean_text),
        cmocka_unit_test(unusable_ids_are_refused),
        cmocka_unit_test(trace_ids),
        cmocka_unit_test(generated_ids_are_fresh_uuids),
        cmocka_unit_test(links_are_escaped_and_whole_or_absent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
