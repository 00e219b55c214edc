/* Turns cumulative snapshots into deltas, which add up here for as long as they are not taken. */
#pragma once

#include "exporter/model/metric.h"

/* A deep copy of points, found by their metric's name and their attributes. */
struct series_table {
    struct arena arena;
    struct metric_set metrics;
    struct series *index;
};

/* Starts as {0}. */
struct delta {
    struct series_table previous, unsent;
};

/* Adds the change since the last snapshot to `unsent.metrics`. With -ENOMEM, a later call does. */
int delta_add(struct delta *delta, const struct metric_set *snapshot);
void delta_mark_sent(struct delta *delta);
void delta_done(struct delta *delta);
