#include "exporter/web/exchange.h"

#include <microhttpd.h>
#include <stdarg.h>

#include "exporter/net/http.h"

const char *exchange_escape(struct exchange *exchange, const char *text)
{
    char *escaped = arena_alloc(&exchange->arena, 3 * strlen(text) + 1);

    if (escaped)
        url_escape(escaped, text);
    return escaped ?: "";
}

const char *exchange_unescape(struct exchange *exchange, const char *text, size_t length)
{
    char *copy = arena_alloc(&exchange->arena, length + 1);

    if (copy)
        MHD_http_unescape(memcpy(copy, text, length));
    return copy ?: "";
}

int exchange_redirect(struct exchange *exchange, const char *format, ...)
{
    char *location;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&location, format, args);
    va_end(args);
    if (length < 0)
        return error_no_memory(&exchange->error);
    exchange->page->location = location;
    exchange->page->status = MHD_HTTP_SEE_OTHER;
    return 0;
}
