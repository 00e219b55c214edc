/* Reports and run lists for a terminal of 80 columns. */
#pragma once

#include <stdio.h>

#include "exporter/report/summary.h"

void report_write_text(const struct summary *summary, FILE *out);
void runs_write_text(const struct run_outline *runs, size_t count, FILE *out);
