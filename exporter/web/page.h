/* A request, and the page that answers it. */
#pragma once

#include <stdio.h>

/* What is not given is NULL. */
struct page_request {
    const char *target; /* the path and the query, as they were sent */
    const char *search, *limit, *before;
    const char *ticked[2]; /* the runs that were chosen in the list, to compare */
    size_t tick_count;
    const char *from, *to, *compare;
};

enum page_type { PAGE_HTML, PAGE_JSON, PAGE_PROFILE };

struct page {
    FILE *body;
    unsigned status;
    enum page_type type;
    char *location; /* of a redirect; the caller frees it */
};
