#include "exporter/probe/dns_text.h"

#include <string.h>

#include "tests/unit/base/harness.h"

/* A literal's final NUL is the root label. */
#define QUESTION(name, type) question(name, sizeof(name), type)

static struct dns_head question(const char *name, size_t size, unsigned type)
{
    struct dns_head head = {.bytes = {[5] = 1}, .size = DNS_HEADER_SIZE + size + 4};

    memcpy(head.bytes + DNS_HEADER_SIZE, name, size);
    head.bytes[DNS_HEADER_SIZE + size] = type >> 8;
    head.bytes[DNS_HEADER_SIZE + size + 1] = type & 0xff;
    return head;
}

static void assert_name(struct dns_head head, const char *expected)
{
    char text[DNS_NAME_TEXT_SIZE];

    dns_name_text(&head, text);
    assert_string_equal(text, expected);
}

static void assert_type(unsigned type, const char *expected)
{
    struct dns_head head = QUESTION("\4test", type);
    char text[DNS_TYPE_TEXT_SIZE];

    assert_string_equal(dns_type_text(&head, text), expected);
}

static unsigned hash_of(struct dns_head head)
{
    return dns_name_hash(&head, dns_name_size(&head));
}

TEST(names_are_lower_case_and_printable)
{
    assert_name(QUESTION("\5_Data\2S3\4TeSt", 1), "_data.s3.test");
    assert_name(QUESTION("", 2), ".");
    assert_name(QUESTION("\3a.b\4test", 1), "a?b.test");
    assert_name(QUESTION("\7\033[ \n\0\177\377", 1), "?[?????");
}

TEST(malformed_names_are_empty)
{
    struct dns_head cut = QUESTION("\4test", 1), two_questions = cut;

    cut.size--;
    two_questions.bytes[5] = 2;
    assert_name(cut, "");
    assert_name(two_questions, "");
    assert_name(QUESTION("\1a\300\14", 1), "");
    assert_name(QUESTION("\77short", 1), "");
}

TEST(a_name_has_at_most_255_bytes)
{
    char name[DNS_MAX_NAME_SIZE + 1] = {0}, text[DNS_NAME_TEXT_SIZE];

    for (int at = 0; at < DNS_MAX_NAME_SIZE - 1; at++)
        name[at] = at % 2 ? 'a' : 1;
    struct dns_head longest = question(name, DNS_MAX_NAME_SIZE, 1);
    dns_name_text(&longest, text);
    assert_int_equal(strlen(text), 253);

    name[DNS_MAX_NAME_SIZE - 3] = 2;
    name[DNS_MAX_NAME_SIZE - 1] = 'a';
    assert_name(question(name, sizeof(name), 1), "");
}

TEST(types_have_a_name_or_their_number)
{
    assert_type(1, "A");
    assert_type(28, "AAAA");
    assert_type(65, "HTTPS");
    assert_type(3, "TYPE3");
    assert_type(66, "TYPE66");
    assert_type(65535, "TYPE65535");
}

TEST(the_hash_follows_the_name_alone)
{
    assert_int_equal(hash_of(QUESTION("\5shard\4test", 1)), hash_of(QUESTION("\5ShArD\4TEST", 28)));
    assert_int_not_equal(hash_of(QUESTION("\5shard\1a", 1)), hash_of(QUESTION("\5shard\1b", 1)));
    assert_int_not_equal(hash_of(QUESTION("\2xy\1z", 1)), hash_of(QUESTION("\1x\2yz", 1)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_lower_case_and_printable),
        cmocka_unit_test(malformed_names_are_empty),
        cmocka_unit_test(a_name_has_at_most_255_bytes),
        cmocka_unit_test(types_have_a_name_or_their_number),
        cmocka_unit_test(the_hash_follows_the_name_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
