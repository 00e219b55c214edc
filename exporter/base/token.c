#include "exporter/base/token.h"

#include <ctype.h>
#include <string.h>

#include "exporter/base/file.h"
#include "exporter/base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"

/* What is wrong with a token that has been trimmed, or NULL. */
static const char *find_fault(const char *token, size_t size)
{
    if (size == 0)
        return "it is empty";
    if (size > TOKEN_MAX_BYTES)
        return "it is over 64 KiB";
    if (memchr(token, '\0', size))
        return "it has zero bytes, as UTF-16 does; save it as UTF-8";
    if (memchr(token, '\n', size))
        return "it has several lines";
    for (size_t i = 0; i < size; i++)
        if (!isascii(token[i]) || !isgraph(token[i]))
            return isblank((unsigned char)token[i]) ? "it has a space inside"
                                                    : "it has a character that is not ASCII text";
    return NULL;
}

static int parse(const char *text, size_t size, const char *origin, char **ret_token,
                 struct error *error)
{
    const char *end = text + size;

    if (text_starts_with(text, UTF8_MARK))
        text += strlen(UTF8_MARK);
    while (text < end && isspace((unsigned char)text[0]))
        text++;
    while (text < end && isspace((unsigned char)end[-1]))
        end--;
    const char *fault = find_fault(text, end - text);
    if (fault)
        return error_set(error, -EINVAL, "%s must hold one token, as one word, but %s", origin,
                         fault);
    *ret_token = strndup(text, end - text);
    return *ret_token ? 0 : error_no_memory(error);
}

int token_load(const char *path, const char *text, const char *origin, char **ret_token,
               struct error *error)
{
    AUTO(free) char *content = NULL;
    size_t size = 0;

    *ret_token = NULL;
    if (!path)
        return text ? parse(text, strlen(text), origin, ret_token, error) : 0;
    int result = file_read(path, TOKEN_MAX_BYTES, &content, &size);
    if (result < 0)
        return error_set(error, -EINVAL, "cannot read the token in %s: %s", path,
                         result == -EFBIG ? "it is over 64 KiB" : strerror(-result));
    return parse(content, size, path, ret_token, error);
}

int token_load_header(const char *path, const char *text, const char *origin, const char *scheme,
                      char **ret_header, struct error *error)
{
    AUTO(free) char *token = NULL;
    int result = token_load(path, text, origin, &token, error);

    *ret_header = NULL;
    if (!token || asprintf(ret_header, "Authorization: %s %s", scheme, token) >= 0)
        return result;
    *ret_header = NULL;
    return error_no_memory(error);
}
