/* Builds and reads the report's JSON. Every function takes NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/clock.h"
#include "exporter/base/format.h"

/* A string of clean text. */
json_t *json_text(const char *format, ...) PRINTF_LIKE(1, 2);
json_t *json_text_or_null(const char *text); /* null for "" */
#define add_line(lines, ...) json_array_append_new(lines, json_text(__VA_ARGS__))

/* The member at a path such as "totals/dns/queries", or NULL. */
json_t *json_at(const json_t *json, const char *path);
/* "" and 0 for what is absent or null. */
const char *json_text_at(const json_t *json, const char *path);
double json_number_at(const json_t *json, const char *path);
#define DURATION_AT(json, path) (format_duration(ns_of(json_number_at(json, path))).text)
