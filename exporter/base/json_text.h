/* Builds and reads the report's JSON. Every function takes NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "exporter/base/cleanup.h"

/* A string of clean text. */
json_t *json_text(const char *format, ...) PRINTF_LIKE(1, 2);
#define add_line(lines, ...) json_array_append_new(lines, json_text(__VA_ARGS__))

/* The member at a path such as "totals/dns/queries", or NULL. */
json_t *json_at(const json_t *json, const char *path);
/* "" and 0 for what is absent or null. */
const char *json_text_at(const json_t *json, const char *path);
double json_number_at(const json_t *json, const char *path);

/* The replica that the finding names, and any other with a large part in it: a straggler can move.
 */
bool report_marks_straggler(const json_t *report, const json_t *replica);

#define STRAGGLER_LARGE_PART 0.15

struct ending {
    char text[128];
};

/* How an attempt ended, as in "Error (status 137, SIGKILL)". Empty if that is not known. */
struct ending json_ending(const json_t *attempt);
