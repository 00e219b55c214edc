#include "mapping/label_keys.h"

#include <ctype.h>
#include <string.h>

#include "mapping/identity.h"

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

static bool is_word(const char *text, size_t length, size_t size, const char *characters)
{
    return length > 0 && length < size && strspn(text, characters) == length && isalnum(text[0]) &&
           isalnum(text[length - 1]);
}

bool label_value_is_valid(const char *value)
{
    return is_word(value, strlen(value), LABEL_SIZE,
                   LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.");
}

bool label_key_is_valid(const char *key)
{
    const char *slash = strchr(key, '/');

    return (!slash || is_word(key, slash - key, NAME_SIZE, LOWER_CASE_AND_DIGITS "-.")) &&
           label_value_is_valid(slash ? slash + 1 : key);
}
