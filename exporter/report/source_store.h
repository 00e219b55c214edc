/* Spans from local stores. */
#pragma once

#include "exporter/report/source.h"

/* `dirs` is NULL-terminated, and is copied. A store that does not exist is empty. */
int source_store_new(const char *const *dirs, struct span_source **ret_source);
/*
 * Lets reads skip spans that have none of these pod keys, until it is called with NULL. `pods` is
 * NULL-terminated and borrowed. Other kinds of source ignore it.
 */
void source_store_narrow(struct span_source *source, const char *const *pods);
