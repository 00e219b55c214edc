/* Values that have parts: paths, lists of names, and headers. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/caller.h"
#include "exporter/base/text.h"
#include "exporter/config/table.h"

#define SPACES " \t\r\n"
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum { MAX_ITEMS = 64, MAX_NAME_LENGTH = 253, MAX_HEADER_LENGTH = 16384 };

static const char *after_home(const char *text)
{
    static const char *const spellings[] = {"~", "$HOME", "${HOME}"};
    size_t length = strcspn(text, "/");

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        if (length == strlen(spellings[i]) && text_starts_with(text, spellings[i]))
            return text + length;
    return NULL;
}

/* A shell leaves these alone in --flag=~/x, in quotes and in a file. */
int setting_expand_path(const char *text, char path[PATH_MAX], struct error *error)
{
    const char *rest = after_home(text);
    struct caller caller = {0};

    if (rest)
        caller_find(&caller);
    rest = rest ?: text;
    for (const char *at = rest; *at; at++)
        if ((at == text && *at == '~') ||
            (*at == '$' && at[1] && (isalpha((unsigned char)at[1]) || strchr("_{(", at[1]))))
            return error_set(
                error, -EINVAL,
                "has '%.*s', but only a leading ~ or $HOME is expanded; write the path in full",
                (int)MIN(strcspn(at, "/"), 64), at);
    if (snprintf(path, PATH_MAX, "%s%s", caller.home, rest) >= PATH_MAX)
        return error_set(error, -EINVAL, "must be at most %d bytes long", PATH_MAX - 1);
    return 0;
}

static char *copy_part(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);

    return copy ? memcpy(copy, text, length) : NULL;
}

int setting_parse_names(const char *text, struct arena *arena, const char *const **ret_names,
                        struct error *error)
{
    const char **names = arena_alloc(arena, (MAX_ITEMS + 1) * sizeof(*names));
    const char *rest = text + strspn(text, SPACES);

    for (size_t count = 0; !arena->failed && count < MAX_ITEMS; count++) {
        size_t length = strspn(rest, LETTERS_AND_DIGITS "-_.");
        const char *after = rest + length + strspn(rest + length, SPACES);
        if (length == 0 || length > MAX_NAME_LENGTH || (*after && *after != ','))
            break;
        names[count] = copy_part(arena, rest, length);
        if (!*after && names[count]) {
            *ret_names = names;
            return 0;
        }
        rest = after + 1;
        rest += *after ? strspn(rest, SPACES) : 0;
    }
    if (arena->failed)
        return error_no_memory(error);
    return error_set(error, -EINVAL, "must be 1 to %d names with commas between, not '%.64s'",
                     MAX_ITEMS, text);
}

static bool is_header(const char *line)
{
    size_t name_length = strspn(line, LETTERS_AND_DIGITS "-_.");
    const char *value = line + name_length + 1;

    if (name_length == 0 || line[name_length] != ':' || !value[strspn(value, " ")])
        return false;
    while (*value >= ' ' && *value <= '~')
        value++;
    return !*value && value - line <= MAX_HEADER_LENGTH;
}

/* A header may hold a secret, so no error quotes it. */
static int add_header(const char **headers, const char *line, struct error *error)
{
    size_t at = 0;

    if (!is_header(line))
        return error_set(error, -EINVAL, "must be 'Name: value' in ASCII, of at most %d bytes",
                         MAX_HEADER_LENGTH);
    while (headers[at] && strncasecmp(headers[at], line, strcspn(line, ":") + 1) != 0)
        at++;
    if (at == MAX_ITEMS)
        return error_set(error, -EINVAL, "must be at most %d headers", MAX_ITEMS);
    headers[at] = line;
    return 0;
}

int setting_add_headers(const char *text, struct arena *arena, const char *const **headers,
                        struct error *error)
{
    const char **all = arena_alloc(arena, (MAX_ITEMS + 1) * sizeof(*all));
    char *lines = copy_part(arena, text, strlen(text)), *rest;
    int result = 0;

    if (!all || !lines)
        return error_no_memory(error);
    for (size_t i = 0; *headers && (*headers)[i]; i++)
        all[i] = (*headers)[i];
    for (char *line = strtok_r(lines, "\n", &rest); line && result == 0;
         line = strtok_r(NULL, "\n", &rest))
        result = add_header(all, line, error);
    *headers = all;
    return result;
}
