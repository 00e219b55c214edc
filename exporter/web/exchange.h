/* What the pages share while they answer one request. */
#pragma once

#include <string.h>

#include "exporter/reader/reading.h"
#include "exporter/web/page.h"

struct exchange {
    const struct settings *settings;
    const struct serving *serving;
    const struct page_request *request;
    struct page *page;
    struct span_source *source;
    const char *run; /* as the path names it; NULL for the list */
    /* What an error is about, if not the run: the page then leads back to that. */
    enum { FAULT_OF_VIEW = 1, FAULT_OF_OTHER } fault;
    struct error error;
    struct arena arena;
};

/* For a path segment or a query value. */
const char *exchange_escape(struct exchange *exchange, const char *text);
const char *exchange_unescape(struct exchange *exchange, const char *text, size_t length);
int exchange_redirect(struct exchange *exchange, const char *format, ...) PRINTF_LIKE(2, 3);

/* An empty field of a form is one that was not given. */
static inline const char *given(const char *field)
{
    return field && field[strspn(field, " \t")] ? field : NULL;
}
