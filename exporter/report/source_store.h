/* Spans from local stores. */
#pragma once

#include "exporter/report/source.h"

/* `dirs` is NULL-terminated, and is copied. A store that does not exist is empty. */
int source_store_new(const char *const *dirs, struct span_source **ret_source);
