/* How far sampled times may be off, and from what size each cause counts. */
#pragma once

#include "exporter/model/sum.h"

#define HEAVY_SHARE 0.2
/* A rank is late while it waits less than the median one, by this share of the time. */
#define LATE_SHARE 0.15

/* Two standard errors of `seconds` of the sum's time, if every tick were drawn at random. */
double sampling_error_s(const struct sum *sum, double seconds);
/* Sets each cost's least and most from its likely value. It leaves a sum with no wall account
 * alone. */
void cost_ranges_set(struct sum *sum);
/* False for a cause that is ordinary at that size, such as a little evaluation. */
bool cost_stands_out(enum cause cause, double seconds, double observed_s);
