/* What the server answers to each path. Threads may call at once. */
#pragma once

#include "exporter/config/settings.h"

struct page_request {
    const char *path;
    const char *search, *from, *to; /* NULL when not given */
};

struct page {
    FILE *body;
    unsigned status;
    bool is_json;
    char location[1024]; /* of a redirect */
};

/* The caller opens `page->body`, and checks it for errors. */
void page_answer(const struct settings *settings, const struct page_request *request,
                 struct page *page);
void page_refuse(const struct page_request *request, unsigned status, const char *message,
                 struct page *page);
