/* What a report must say was not measured. */
#pragma once

#include "exporter/model/summary.h"

struct gap {
    char what[32], why[600];
};

enum { SUMMARY_MAX_GAPS = 2 * SIGNAL_COUNT + 6 };

size_t summary_gaps(const struct summary *summary, struct gap gaps[SUMMARY_MAX_GAPS]);
/* Those whose first spans are missing. */
size_t summary_headless_pods(const struct summary *summary);
/* The time between each replica's spans, summed. */
uint64_t summary_unobserved_ns(const struct summary *summary);
