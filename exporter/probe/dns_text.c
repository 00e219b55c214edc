#include "exporter/probe/dns_text.h"

#include <ctype.h>
#include <string.h>

#include "exporter/base/cleanup.h"

void dns_name_text(const struct dns_head *head, char text[DNS_NAME_TEXT_SIZE])
{
    const __u8 *name = head->bytes + DNS_HEADER_SIZE;
    size_t size = dns_name_size(head), used = 0;

    for (size_t at = 1, next_label = 1 + name[0]; at + 1 < size; at++) {
        if (at == next_label) {
            text[used++] = '.';
            next_label += 1 + name[at];
        } else {
            text[used++] =
                name[at] > ' ' && name[at] <= '~' && name[at] != '.' ? tolower(name[at]) : '?';
        }
    }
    if (size == 1)
        text[used++] = '.';
    text[used] = '\0';
}

const char *dns_type_text(const struct dns_head *head, char text[DNS_TYPE_TEXT_SIZE])
{
    static const char *const names[] = {
        [1] = "A",    [2] = "NS",    [5] = "CNAME", [6] = "SOA",   [12] = "PTR",   [15] = "MX",
        [16] = "TXT", [28] = "AAAA", [33] = "SRV",  [64] = "SVCB", [65] = "HTTPS",
    };
    __u16 type = dns_question_type(head, dns_name_size(head));

    if (type < ARRAY_SIZE(names) && names[type])
        return names[type];
    snprintf(text, DNS_TYPE_TEXT_SIZE, "TYPE%u", type);
    return text;
}
