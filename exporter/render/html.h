/* Self-contained pages, made from JSON in which any key may be missing. Each returns 0 or -EIO. */
#pragma once

#include <jansson.h>
#include <stdio.h>

int report_write_html(const json_t *report, FILE *out);

/* The server's pages. `root` leads from the page to the list of runs, such as "../". */
struct html_zoom {
    const char *from, *to; /* as typed, or NULL */
};
int report_write_served_html(const json_t *report, const struct html_zoom *zoom, FILE *out);
/* `runs` is from runs_json(), and `search` is the text that chose them, or NULL. */
int runs_write_html(const json_t *runs, const char *search, FILE *out);
int message_write_html(const char *title, const char *message, const char *root, FILE *out);
