/* A DNS question as text. */
#pragma once

#include "bpf/dns_parse.h"

enum { DNS_NAME_TEXT_SIZE = DNS_MAX_NAME_SIZE + 1, DNS_TYPE_TEXT_SIZE = 12 };

/* In lower case, with no final dot; other bytes than printable ASCII become `?`. "" if malformed.
 */
void dns_name_text(const struct dns_head *head, char text[DNS_NAME_TEXT_SIZE]);
const char *dns_type_text(const struct dns_head *head, char text[DNS_TYPE_TEXT_SIZE]);
