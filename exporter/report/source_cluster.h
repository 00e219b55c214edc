/* The spans of one cluster, out of another source. */
#pragma once

#include "exporter/report/source.h"

/* Takes `all`. `cluster` must outlive the result, which is NULL if there is no memory. */
struct span_source *source_of_cluster(struct span_source *all, const char *cluster);
