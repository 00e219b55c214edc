#include "exporter/base/yaml_file.h"
#include "tests/unit/base/scratch_files.h"

static void assert_a_is_five(const char *bytes, size_t size)
{
    AUTO(yaml_file_free) struct yaml_file *file = NULL;

    assert_int_equal(yaml_file_load(scratch_bytes("a.yaml", bytes, size), &file, NULL), 0);
    assert_string_equal(yaml_node_text(yaml_file_get(file, yaml_file_root(file), "a")), "5");
}

static void assert_refused(const char *text, const char *message)
{
    struct yaml_file *file = NULL;
    struct error error;

    assert_int_equal(yaml_file_load(scratch_file("a.yaml", text), &file, &error), -EBADMSG);
    assert_null(file);
    assert_contains(error.text, message);
}

static void saved_forms_read_the_same(void **state)
{
    (void)state;
    const char *texts[] = {"a: 5", "\357\273\277a: 5\r\nb: 6\r\n", "# c\n---\na: '5' # d\n...\n",
                           "{\"a\": 5}", "a: \"5\"\n---\n"};
    const char utf16[] = "\xff\xfe"
                         "a\0:\0 \0"
                         "5\0";

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_a_is_five(texts[i], strlen(texts[i]));
    assert_a_is_five(utf16, sizeof(utf16) - 1);
}

static void empty_files_have_no_root(void **state)
{
    (void)state;
    const char *texts[] = {"", "\n", "# nothing\n", "---\n", "\xef\xbb\xbf", "null"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        AUTO(yaml_file_free) struct yaml_file *file = NULL;
        assert_int_equal(yaml_file_load(scratch_file("a.yaml", texts[i]), &file, NULL), 0);
        assert_null(yaml_file_root(file));
    }
}

static void faults_name_their_line(void **state)
{
    (void)state;
    assert_refused("a: 1\nb:\n  c: 1\n  c: 2\n", "a.yaml:4: 'c' is already set on line 3");
    assert_refused("a: &x 1\nb: *x\n", ":2: aliases");
    assert_refused("a: 1\n---\nb: 2\n", ":3: a second YAML document");
    assert_refused("a:\n\tb: 1\n", ":2: not valid YAML");
    assert_refused("a:\u00a01\nb: 2\n", ":2: not valid YAML");
    assert_refused("```yaml\na: 1\n```\n", ":1: not valid YAML");
    assert_refused("a: 1\nb: caf\xe9 x\n", ":2: not valid YAML");
    assert_refused("a: \"1\\0junk\"\n", ":1: text holds a NUL");
    assert_refused("[a]: 1\n", ":1: a key must be a word");
}

static void limits_hold(void **state)
{
    (void)state;
    AUTO(free) char *text = calloc(YAML_MAX_SIZE + 2, 1);
    int used = 0;

    for (int i = 0; i <= YAML_MAX_KEYS; i++)
        used += sprintf(text + used, "k%d: 1\n", i);
    assert_refused(text, "more than 256 keys");
    for (size_t i = 0; i < YAML_MAX_NODES; i++)
        memcpy(text + 4 * i, "- a\n", 5);
    assert_refused(text, "more than 20000");
    assert_refused(memset(text, '[', YAML_MAX_SIZE), "nested more than 16");
    assert_refused(memset(text, '#', YAML_MAX_SIZE + 1), "larger than 1 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_forms_read_the_same),
        cmocka_unit_test(empty_files_have_no_root),
        cmocka_unit_test(faults_name_their_line),
        cmocka_unit_test(limits_hold),
    };

    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
