/* A report's or a run list's JSON, for a terminal of 80 columns. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void report_write_text(const json_t *report, FILE *out);
void runs_write_text(const json_t *runs, FILE *out);
