/* The lower half of a text report: the totals behind the findings. */
#pragma once

#include <jansson.h>

#include "exporter/model/totals.h"
#include "exporter/report/format.h"
#include "exporter/report/json_text.h"
#include "exporter/report/terminal.h"

#define DURATION_AT(json, path) (format_duration(ns_of(json_number_at(json, path))).text)

void text_write_evidence(const struct terminal *terminal, const json_t *report);
