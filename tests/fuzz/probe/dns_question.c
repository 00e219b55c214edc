/* Any message: the parser must agree with a plain reading of RFC 1035, and ignore all the rest. */
#include <assert.h>
#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/probe/dns_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The kernel leaves an earlier message's bytes past the end of a short one. */
static struct dns_head head_of(const uint8_t *data, size_t size, int stale_byte)
{
    struct dns_head head = {.size = MIN(size, DNS_HEAD_SIZE)};

    memset(head.bytes, stale_byte, sizeof(head.bytes));
    memcpy(head.bytes, data, head.size);
    return head;
}

static size_t expected_name_size(const uint8_t *data, size_t size, size_t *ret_dots)
{
    size_t at = 12, labels = 0;

    if (size < 12 || data[4] != 0 || data[5] != 1)
        return 0;
    for (; at < size && data[at] > 0 && data[at] < 64; labels++)
        at += 1 + data[at];
    *ret_dots = labels ? labels - 1 : 1;
    return at + 5 <= size && data[at] == 0 && at - 11 <= 255 ? at - 11 : 0;
}

static void check_text(const struct dns_head *head, size_t name_size, size_t dots)
{
    char text[DNS_NAME_TEXT_SIZE], type[DNS_TYPE_TEXT_SIZE];

    dns_name_text(head, text);
    assert(strlen(text) == (name_size > 1 ? name_size - 2 : name_size));
    for (const char *each = text; *each; each++) {
        assert(*each > ' ' && *each <= '~' && !isupper(*each));
        dots -= *each == '.';
    }
    assert(!name_size || dots == 0);
    assert(isupper(dns_type_text(head, type)[0]));
}

static void check_same_name(const struct dns_head *head, struct dns_head other, size_t name_size)
{
    char text[DNS_NAME_TEXT_SIZE], other_text[DNS_NAME_TEXT_SIZE];

    for (size_t at = DNS_HEADER_SIZE; at < DNS_HEADER_SIZE + name_size; at++)
        other.bytes[at] ^= isalpha(other.bytes[at]) ? 0x20 : 0;
    memset(other.bytes + DNS_HEADER_SIZE + name_size, 0xa5, 4); /* the type and the class */
    assert(dns_name_hash(head, name_size) == dns_name_hash(&other, name_size));
    dns_name_text(head, text);
    dns_name_text(&other, other_text);
    assert(strcmp(text, other_text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_head head = head_of(data, size, 0), other = head_of(data, size, 1);
    size_t dots = 0, name_size = expected_name_size(data, size, &dots);

    assert(dns_name_size(&head) == name_size && dns_name_size(&other) == name_size);
    check_text(&head, name_size, dots);
    assert(dns_is_stub_query(&head, size) == dns_is_stub_query(&other, size));
    assert(name_size || !dns_is_stub_query(&head, size));
    if (!name_size)
        return 0;
    const uint8_t *type = data + DNS_HEADER_SIZE + name_size;
    assert(dns_question_type(&head, name_size) == type[0] * 256U + type[1]);
    check_same_name(&head, other, name_size);
    return 0;
}
