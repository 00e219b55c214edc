/* Durations in buckets that end at 2^-18, 2^-17, ... 2^6 seconds, and one for the rest. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "exporter/base/arena.h"

enum { HISTOGRAM_BUCKETS = 26, HISTOGRAM_FIRST_EXPONENT = -18 };

/* clang-format off */
#define HISTOGRAM_ROWS(ROW) \
    ROW(DNS, "dns") ROW(OFFCPU, "offcpu") ROW(READ, "read") ROW(WRITE, "write") ROW(FLUSH, "flush") \
    ROW(SYSCALL, "syscall")
/* clang-format on */

#define HISTOGRAM_ID(id, name) HISTOGRAM_##id,
enum histogram_kind { HISTOGRAM_ROWS(HISTOGRAM_ID) HISTOGRAM_KINDS };

struct histogram {
    enum histogram_kind kind;
    const char *label; /* the outcome, the reason, the device's type or the call */
    uint64_t sum_ns;
    uint64_t amount; /* for a counter beside it: bytes, or calls that failed */
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

/* One for each kind and label. Starts as {0}; free `items`. */
struct histograms {
    struct histogram *items;
    size_t count;
};

/* A new label is copied into `arena`, or with NULL is static. */
void histograms_add(struct histograms *histograms, const struct histogram *added,
                    struct arena *arena);
/* By label: [first bucket, its count, the next one's, ...] if `packed`, and else every count. */
json_t *histograms_to_json(const struct histograms *histograms, enum histogram_kind kind,
                           bool packed);
void histograms_add_packed(struct histograms *histograms, enum histogram_kind kind, json_t *labels,
                           struct arena *arena);
