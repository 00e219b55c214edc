/*
 * A report's wall time, for other tools. Each fails with -ENODATA, having written nothing, if the
 * run has no wall account; or with -ENOMEM or -EIO.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Gzipped, in nanoseconds, with the labels class, phase, thread and peer. */
int report_write_pprof(const json_t *report, FILE *out);
/* A line for each stack: "outer;inner MICROSECONDS". */
int report_write_folded(const json_t *report, FILE *out);
