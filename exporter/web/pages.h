/* What the server answers to each path. Threads may call at once. */
#pragma once

#include "exporter/reader/reading.h"
#include "exporter/web/page.h"

/* The caller opens `page->body`, and checks it for errors. */
void page_answer(const struct settings *settings, const struct serving *serving,
                 const struct page_request *request, struct page *page);
void page_refuse(const struct page_request *request, unsigned status, const char *message,
                 struct page *page);
