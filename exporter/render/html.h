/* Self-contained pages, made from JSON in which any key may be missing. Each returns 0 or -EIO. */
#pragma once

#include <jansson.h>
#include <stdio.h>

int report_write_html(const json_t *report, FILE *out);

/* The server's pages. What a visitor gave is as typed, and NULL if it was not given. */
struct html_view {
    const char *run, *from, *to, *compare;
};
int report_write_served_html(const json_t *report, const struct html_view *view, FILE *out);

struct html_list {
    const char *search, *limit, *before;
    const char *ticked; /* the first of two runs to compare */
};
/* `list` is from runs_list(). */
int runs_write_html(const json_t *list, const struct html_list *view, FILE *out);

struct html_message {
    const char *title, *text;
    const char *root;             /* leads from the page to the list of runs, such as "../" */
    const struct html_view *view; /* optional: to be corrected, and tried again */
    const json_t *choices;        /* optional: a list of runs */
};
int message_write_html(const struct html_message *message, FILE *out);
