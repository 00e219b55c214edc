#include "exporter/base/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* The length of the valid character at `bytes`, or 0. */
static size_t decode_utf8(const uint8_t *bytes, size_t size, uint32_t *ret_code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = bytes[0];
    size_t length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

    if (length == 0 || length > size || lead > 0xf4)
        return 0;
    uint32_t code = length == 1 ? lead : lead & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    *ret_code = code;
    return length;
}

static bool steers_a_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Copies eight bytes at a time while all are printable ASCII, as nearly all text is. */
static size_t copy_plain_words(char *out, const char *source, size_t size)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t done = 0;

    for (uint64_t word; size - done >= sizeof(word); done += sizeof(word)) {
        memcpy(&word, source + done, sizeof(word));
        if ((word | (word + ones) | (word - ones * ' ')) & ones * 0x80)
            break;
        memcpy(out + done, &word, sizeof(word));
    }
    return done;
}

void text_clean(char *out, size_t out_size, const char *source, size_t source_size)
{
    size_t most = MIN(source_size, out_size - 1);
    size_t used = source ? copy_plain_words(out, source, strnlen(source, most)) : 0;

    for (size_t at = used; source && at < source_size && source[at];) {
        if (source[at] >= ' ' && source[at] <= '~' && used + 1 < out_size) {
            out[used++] = source[at++];
            continue;
        }
        uint32_t code = 0;
        size_t length = decode_utf8((const uint8_t *)source + at, source_size - at, &code);
        bool keep = length > 0 && !steers_a_terminal(code);
        size_t written = keep ? length : 1;

        if (used + written >= out_size)
            break;
        memmove(out + used, keep ? source + at : "?", written);
        used += written;
        at += length ? length : 1;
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
