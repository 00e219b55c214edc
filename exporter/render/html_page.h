/* What the parts of a page share: escaping, the frame, and tolerant readers of the JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/format.h"
#include "exporter/base/json_text.h"
#include "exporter/report/facts.h"

/* The only writer of markup. Like fprintf() with %s, %d, %zu, %f and %g, but %s is escaped. */
void html(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);

void html_begin(FILE *out, const char *title);
/* The flame graph's script. It goes after the graph. */
void html_script(FILE *out);
int html_end(FILE *out);

struct html_hash {
    char text[64];
};

/* How a content security policy names that script. */
struct html_hash html_script_hash(void);

#define EACH(item, array)                                                                          \
    for (size_t item##_at = 0; ((item) = json_array_get(array, item##_at)); item##_at++)

enum show_as { SHOW_TEXT, SHOW_TIME, SHOW_SECONDS, SHOW_COUNT, SHOW_BYTES, SHOW_CORES, SHOW_SHARE };

struct formatted html_amount(double value, enum show_as unit);
#define SECONDS(value) (html_amount(value, SHOW_SECONDS).text)
/* A time of day in UTC, with the date where `span_s` is long enough to need it. */
struct formatted html_clock(double unix_s, double span_s);

struct cause_style {
    const char *key; /* in the JSON, and the class that gives its colour */
    const char *label;
};
enum { HTML_CAUSES = 25 };
extern const struct cause_style html_causes[HTML_CAUSES];
/* NULL for a key that is no cause. */
const struct cause_style *html_cause(const char *key);

/* The sections of a report. Each writes nothing when it has nothing to show. */
struct html_view;
void html_bar(const json_t *report, const struct html_view *view, FILE *out);
void html_wall(const json_t *report, FILE *out);
void html_flame(const json_t *report, FILE *out);
void html_chains(const json_t *report, FILE *out);
void html_steps(const json_t *report, FILE *out);
void html_timelines(const json_t *report, FILE *out);
void html_tables(const json_t *report, FILE *out);
void html_histograms(const json_t *report, FILE *out);
void html_activity(const char *title, const json_t *activity, FILE *out);
void html_events(const json_t *report, FILE *out);
void html_comparison(const json_t *report, FILE *out);
