#include "exporter/export/env_value.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "exporter/base/log.h"
#include "exporter/base/text.h"

#define SPACES " \t\r\n"

static bool is_blank(const char *text)
{
    return !text[strspn(text, SPACES)];
}

const char *env_text(const char *name)
{
    const char *text = getenv(name);

    return text && !is_blank(text) ? text + strspn(text, SPACES) : NULL;
}

bool env_flag(const char *name)
{
    return env_choice(name, ENV_CHOICES("false", "true"), false);
}

uint64_t env_number(const char *name, uint64_t least, uint64_t otherwise)
{
    const char *text = env_text(name);
    char *end = NULL;

    if (!text)
        return otherwise;
    uint64_t number = strtoull(text, &end, 10);
    if (isdigit((unsigned char)text[0]) && is_blank(end) && number >= least && number <= INT32_MAX)
        return number;
    log_warn("%s=%.40s is ignored: give a whole number from %" PRIu64 " to %d", name, text, least,
             INT32_MAX);
    return otherwise;
}

int env_choice(const char *name, const char *const *choices, int otherwise)
{
    const char *text = env_text(name);
    char listed[128] = "";

    if (!text)
        return otherwise;
    for (int i = 0; choices[i]; i++) {
        size_t length = strlen(choices[i]), used = strlen(listed);
        if (strncasecmp(text, choices[i], length) == 0 && is_blank(text + length))
            return i;
        snprintf(listed + used, sizeof(listed) - used, "%s%s", i ? ", " : "", choices[i]);
    }
    log_warn("%s=%.40s is ignored: give one of %s", name, text, listed);
    return otherwise;
}

char *env_trimmed(struct arena *arena, const char *text, size_t size)
{
    for (; size > 0 && isspace((unsigned char)text[0]); size--)
        text++;
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    char *copy = arena_alloc(arena, size + 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

static bool percent_decode(char *text)
{
    char *out = text;

    for (const char *at = text; *at; at++) {
        uint8_t byte = *at;
        if (byte == '%') {
            if (!at[1] || !hex_decode(&byte, 1, (char[]){at[1], at[2], '\0'}) || byte == 0)
                return false;
            at += 2;
        }
        *out++ = (char)byte;
    }
    *out = '\0';
    return true;
}

static bool parse_pair(struct arena *arena, const char *entry, size_t size, struct env_pair *pair)
{
    const char *equals = memchr(entry, '=', size);

    if (!equals)
        return false;
    pair->key = env_trimmed(arena, entry, equals - entry);
    pair->value = env_trimmed(arena, equals + 1, entry + size - equals - 1);
    return pair->key && pair->value && pair->key[0] && percent_decode(pair->key) &&
           percent_decode(pair->value);
}

size_t env_parse_pairs(struct arena *arena, const char *text, struct env_pair **ret_pairs,
                       size_t *ret_count)
{
    struct env_pair *pairs = NULL;
    size_t count = 0;

    for (text += strspn(text, "," SPACES); *text; text += strspn(text, "," SPACES)) {
        size_t size = strcspn(text, ","), number = count + 1;
        struct env_pair *pair = ARENA_APPEND(arena, pairs, count);
        if (!pair || number > ENV_MAX_PAIRS || !parse_pair(arena, text, size, pair))
            return number;
        text += size;
    }
    *ret_pairs = pairs;
    *ret_count = count;
    return 0;
}
