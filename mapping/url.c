#include "mapping/url.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

void url_escape(char *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if ((isascii(*at) && isalnum(*at)) || strchr("-._~", *at))
            *out++ = *at;
        else
            out += snprintf(out, sizeof("%FF"), "%%%02X", *at);
    }
    *out = '\0';
}
