#include "exporter/base/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <utf8proc.h>

static bool steers_a_terminal(int32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_clean(char *out, size_t out_size, const char *source, size_t source_size)
{
    enum { LONGEST_CHARACTER = 4 };
    size_t used = 0;

    for (size_t at = 0; source && at < source_size && source[at];) {
        /* Nearly all text is printable ASCII. */
        if (source[at] >= ' ' && source[at] <= '~' && used + 1 < out_size) {
            out[used++] = source[at++];
            continue;
        }
        int32_t code = 0;
        size_t most = strnlen(source + at, MIN(source_size - at, LONGEST_CHARACTER));
        ssize_t length = utf8proc_iterate((const uint8_t *)source + at, (ssize_t)most, &code);
        bool keep = length > 0 && !steers_a_terminal(code);
        size_t written = keep ? length : 1;

        if (used + written >= out_size)
            break;
        memmove(out + used, keep ? source + at : "?", written);
        used += written;
        at += MAX(length, 1);
    }
    out[used] = '\0';
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static const char hex_digits[] = "0123456789abcdef";

void hex_encode(char *out, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        out[2 * i] = hex_digits[bytes[i] >> 4];
        out[2 * i + 1] = hex_digits[bytes[i] & 0xf];
    }
    out[2 * size] = '\0';
}

static uint8_t hex_value(char digit)
{
    return strchr(hex_digits, tolower((unsigned char)digit)) - hex_digits;
}

bool hex_decode(uint8_t *out, size_t size, const char *text)
{
    if (strspn(text, "0123456789abcdefABCDEF") != 2 * size || text[2 * size])
        return false;
    for (size_t i = 0; i < size; i++)
        out[i] = hex_value(text[2 * i]) << 4 | hex_value(text[2 * i + 1]);
    return true;
}
