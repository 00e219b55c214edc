#include "exporter/remote/quote.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "exporter/base/text.h"

/* A server may cut or escape a secret, so any run of this many of its bytes is hidden. */
enum { TELLING_BYTES = 6, READ_BYTES = 1024 };

struct excerpt {
    const char *text;
    size_t size;
    bool hidden[READ_BYTES];
};

static bool is_word_at(const struct excerpt *excerpt, size_t at, const char *word, size_t size)
{
    const char *text = excerpt->text;

    return at + size <= excerpt->size && memcmp(text + at, word, size) == 0 &&
           !(at && isalnum((unsigned char)text[at - 1])) &&
           !isalnum((unsigned char)text[at + size]);
}

static void hide_value(struct excerpt *excerpt, const char *header)
{
    static const char separators[] = " \t;,=:";
    const char *value = strchrnul(header, ':');
    size_t value_size = strlen(value += strspn(value, separators));

    for (size_t at = 0; at + TELLING_BYTES <= excerpt->size; at++)
        if (memmem(value, value_size, excerpt->text + at, TELLING_BYTES))
            memset(excerpt->hidden + at, true, TELLING_BYTES);
    for (size_t size; (size = strcspn(value += strspn(value, separators), separators));
         value += size)
        for (size_t at = 0; size < TELLING_BYTES && at < excerpt->size; at++)
            if (is_word_at(excerpt, at, value, size))
                memset(excerpt->hidden + at, true, size);
}

struct remote_quote quote_reply(const struct http_response *response, const char *const *headers,
                                const char *authorization)
{
    const char *body = response->body + strspn(response->body, " \t\r\n");
    struct excerpt excerpt = {body, .size = body[0] == '<' ? 0 : strnlen(body, READ_BYTES)};
    struct remote_quote quote;
    char line[3 * READ_BYTES + 1], *end = line;

    for (; headers && *headers; headers++)
        hide_value(&excerpt, *headers);
    hide_value(&excerpt, authorization ?: "");
    /* What is cut may end in the first bytes of a secret. */
    size_t size = MIN(excerpt.size, READ_BYTES - TELLING_BYTES);
    while (size && isspace((unsigned char)body[size - 1]))
        size--;
    for (size_t at = 0; at < size; at++) {
        if (excerpt.hidden[at])
            end = stpcpy(end, at && excerpt.hidden[at - 1] ? "" : "***");
        else if (!isspace((unsigned char)body[at]))
            *end++ = body[at];
        else if (end > line && end[-1] != ' ')
            *end++ = ' ';
    }
    text_clean(quote.text, sizeof(quote.text), line, end - line);
    return quote;
}
